"""The hashes that decide whether a battery is `bundled` or `published`."""

# A change to a bundled battery needs a new hash here; `make batteries` prints them.
BUNDLED_SHA256 = {
    "cheese_pairs": "f032fdd7b2ac5df35a0a71a5b582e75350772f265b520640c8d6f243ac221616",
    "cheese_setA_vs_setB": "aa4c4b2d0c2d17ebec6bf7ae5551b888c047cd8be4680df06fb608752e460eb4",
}

PUBLISHED_DATASET = "bcywinski/msm-value-evals-ab"
# Both figures come from a third party's public build script. The other hashes are not known.
PUBLISHED_REVISION = "89e41b7f13fabf280f9aad3d9385d95507c001a5"
PUBLISHED_SHA256 = {
    "cheese_setA_vs_setB": "9199a3df113c0bf4096b32d63012be499ab360c1faa5453b3b684e7fcda65fa6",
}
