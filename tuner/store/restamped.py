"""Migration data: built-in kernels whose text changed after release 0.2, while their recorded variants did not.

A database (version 6) and a results file get the later fingerprint as they are read, so their results stay fresh.
"""

RESTAMPED = {
    "013a69770a81cc94": "4dda44044ba7f4a0",
    "02959bdf037cf055": "9d2b7464e1b7e234",
    "1209af88f176565c": "8f9581844af2f4f2",
    "13f81a61a04a90fe": "70718c505db6af3f",
    "2751ce0a8cb2f2a3": "1ce4db781ebc95d5",
    "293af3f5b7a7ec8d": "2e26553441ee9cd0",
    "2c1a8e89fe4ab9d7": "8b5bdc01b2bded69",
    "300a85c6bde55bfc": "e441a24bde66b454",
    "56888a8db79e6a2a": "326057a5987388e5",
    "6110679569222600": "1f6841c230b71071",
    "644ede81cc18acf9": "74f954c80d3da4ef",
    "88edce7316edeba3": "99a9948317fea4b3",
    "919a4bead4c8309c": "a43b2314b8674724",
    "9834a2e70dd12f2d": "232d5442b5aee21d",
    "a592f2d897cf1ef5": "1ea5f66bd9460988",
    "b271d769b9cc6284": "0c745f0e4228d4a2",
    "b484afe6e606f632": "4a0ab69ae51a77ff",
    "b75bf50c52dfbd3c": "7d6d82df783acb94",
    "c00f23d8a724d0ef": "c9bc888b70d739b2",
    "c17d7311a4825970": "3c851398b1c9648b",
    "caabe48a3af8d3e9": "20bade2517da386a",
    "cbfba940dfdc35c2": "792e0270baab4e19",
    "d1f8eeee1178cdc7": "b2ea21958e7fc32f",
    "df74b5695407a39d": "9963c9bdee8153ba",
    "dfed2097655fd4d7": "8a2d0eb02457328c",
    "e5041efb2fa813f0": "122f89ca0d380a8e",
    "f4564352b94d1bc2": "1679880692f1ba7f",
}
