"""Migration data: built-in kernels whose text changed after release 0.2, while their machine code did not.

A database (version 6) and a results file get the later fingerprint as they are read, so their results stay fresh.
"""

RESTAMPED = {
    "013a69770a81cc94": "d509efdb86e7ec16",
    "02959bdf037cf055": "955a75da018b769e",
    "1209af88f176565c": "eacd3589a3b49a6f",
    "13f81a61a04a90fe": "2e449d2d3bbfda35",
    "1c5ae7821375ba03": "316aa0589668d26f",
    "2751ce0a8cb2f2a3": "664401164db749e6",
    "293af3f5b7a7ec8d": "52e98ad3d7a7e7ec",
    "2c1a8e89fe4ab9d7": "901ae6e5e8356560",
    "2e742488a046c2b9": "2bacb47e203ee4d8",
    "300a85c6bde55bfc": "e441a24bde66b454",
    "56888a8db79e6a2a": "4dd1f33409150d3a",
    "6110679569222600": "06404212c5a15832",
    "644ede81cc18acf9": "f8c2b02c7b963f23",
    "736eb554cbcd6042": "2ad1e6b5ec6328e7",
    "88edce7316edeba3": "d0840bf7decbe702",
    "919a4bead4c8309c": "a43b2314b8674724",
    "9834a2e70dd12f2d": "8a2978816b515276",
    "a592f2d897cf1ef5": "1ea5f66bd9460988",
    "b271d769b9cc6284": "0c745f0e4228d4a2",
    "b484afe6e606f632": "178b9d392fbbde1d",
    "b75bf50c52dfbd3c": "a0c99322d687bf01",
    "c00f23d8a724d0ef": "0001cc1a196dd1c1",
    "c17d7311a4825970": "4252da076d487668",
    "c4f3284daa391841": "5a561e40ec665284",
    "caabe48a3af8d3e9": "20bade2517da386a",
    "cbfba940dfdc35c2": "5908cb1822ffcf2f",
    "d1f8eeee1178cdc7": "851d42e9a6414d33",
    "df74b5695407a39d": "bae4142110f0eb2a",
    "dfed2097655fd4d7": "8a2d0eb02457328c",
    "e5041efb2fa813f0": "1d4769d65522e22b",
    "f3b0fd46ac12e742": "130fada7dd41f60e",
    "f4564352b94d1bc2": "724e070a7bbd13bd",
}
