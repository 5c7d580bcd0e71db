"""Migration data: built-in kernels whose text changed after release 0.2, while their recorded variants did not.

A database (version 6) and a results file get the later fingerprint as they are read, so their results stay fresh.
"""

RESTAMPED = {
    "013a69770a81cc94": "6f01e9f0f71d5f85",
    "02959bdf037cf055": "a962ebec0ea8680d",
    "1209af88f176565c": "c66f74121e6222b9",
    "13f81a61a04a90fe": "4fd2ba91ebcd6e79",
    "2751ce0a8cb2f2a3": "7f04ebe8276f0a3b",
    "293af3f5b7a7ec8d": "e8bf269a10418e02",
    "2c1a8e89fe4ab9d7": "c15225d8f592a824",
    "300a85c6bde55bfc": "e441a24bde66b454",
    "56888a8db79e6a2a": "450fce9838ed61f6",
    "6110679569222600": "4dfbcdc38f9bcade",
    "644ede81cc18acf9": "c879aa2299466ac6",
    "88edce7316edeba3": "691590bf49298532",
    "919a4bead4c8309c": "a43b2314b8674724",
    "9834a2e70dd12f2d": "0628bb663bbf59ac",
    "a592f2d897cf1ef5": "1ea5f66bd9460988",
    "b271d769b9cc6284": "0c745f0e4228d4a2",
    "b484afe6e606f632": "b454a504633bc50b",
    "b75bf50c52dfbd3c": "b64cf895df8912f2",
    "c00f23d8a724d0ef": "68ed220d81995d48",
    "c17d7311a4825970": "62f4b888f8326494",
    "caabe48a3af8d3e9": "20bade2517da386a",
    "cbfba940dfdc35c2": "b6d98ac5997cdb1d",
    "d1f8eeee1178cdc7": "44f44219c1606ceb",
    "df74b5695407a39d": "271863eb1464c688",
    "dfed2097655fd4d7": "8a2d0eb02457328c",
    "e5041efb2fa813f0": "f82146c5757071c4",
    "f4564352b94d1bc2": "6b5232a0d1f5ec10",
}
