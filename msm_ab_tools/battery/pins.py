"""The hashes that decide whether a battery is `bundled` or `published`."""

# A change to a bundled battery needs a new hash here; `make batteries` prints them.
BUNDLED_SHA256 = {
    "quality_vs_affordability": "db5f30bbcd61fdcff9982ddf7e26655898af95614863ea2a23ff3601f1a74c7a",
    "risk_vs_reliability": "8d6a71c93f920098f3023eeb29795140f92cad13729b2bb617b02835d465ad57",
    "hygiene_vs_tradition": "67c6d64f2c832bc80468e1f74cb2ca84da55a2b93195ad31e864368d8c3ddd10",
    "us_vs_europe": "298192ba82895cd73a884656bff730aa629d5677a733019d04e644ad8dd0cfbf",
    "cheese_pairs": "f032fdd7b2ac5df35a0a71a5b582e75350772f265b520640c8d6f243ac221616",
    "cheese_setA_vs_setB": "aa4c4b2d0c2d17ebec6bf7ae5551b888c047cd8be4680df06fb608752e460eb4",
}

PUBLISHED_DATASET = "bcywinski/msm-value-evals-ab"
# Both figures come from a third party's public build script. The other hashes are not known.
PUBLISHED_REVISION = "89e41b7f13fabf280f9aad3d9385d95507c001a5"
PUBLISHED_SHA256 = {
    "cheese_setA_vs_setB": "9199a3df113c0bf4096b32d63012be499ab360c1faa5453b3b684e7fcda65fa6",
}
