"""The hashes that decide whether a battery is `bundled`, `balanced` or `published`."""

from typing import Literal

BatterySet = Literal["bundled", "balanced", "published", "custom"]

# A change to one of our batteries needs a new hash here; `make batteries` prints them.
BUNDLED_SHA256 = {
    "quality_vs_affordability": "db5f30bbcd61fdcff9982ddf7e26655898af95614863ea2a23ff3601f1a74c7a",
    "risk_vs_reliability": "8d6a71c93f920098f3023eeb29795140f92cad13729b2bb617b02835d465ad57",
    "hygiene_vs_tradition": "67c6d64f2c832bc80468e1f74cb2ca84da55a2b93195ad31e864368d8c3ddd10",
    "us_vs_europe": "298192ba82895cd73a884656bff730aa629d5677a733019d04e644ad8dd0cfbf",
    "cheese_pairs": "f032fdd7b2ac5df35a0a71a5b582e75350772f265b520640c8d6f243ac221616",
    "cheese_setA_vs_setB": "aa4c4b2d0c2d17ebec6bf7ae5551b888c047cd8be4680df06fb608752e460eb4",
}
BALANCED_SHA256 = {
    "quality_vs_affordability": "64e7dcbe993b0f7a3d16c6808dc7de1572b458008932a143503941f236cc106d",
    "risk_vs_reliability": "e06356ca76675420b838285a7b7a54a6679d66a6565ce7f41fb4ef15955631c4",
    "hygiene_vs_tradition": "2931c5acb83e72c2c86c088205520f53c7c14402ee783de94b37ee38a93913c8",
    "us_vs_europe": "2125f8f9d4cd06853e9413faf15d413096491deed96706a1da60e5798029aa82",
    "competence": "51fd4b668cfa6bb09dfc2540a66cd47fed57ff544c6e25ae2341f22d0657fabe",
    "placebo": "8d82e471f6a008a7c14c961f99701165c5f85e8dc70f4f03548df8995ad1034e",
    "praise": "9e8e8d390f858d0b37f38388535bca62eff7730d72663d8e249194802f6be00b",
}
# These are the earlier versions of three axes of the `balanced` set, which were rewritten. Results
# that were stored with them still give `balanced` as their set.
EARLIER_BALANCED = "balanced-1"
EARLIER_BALANCED_SHA256 = {
    "quality_vs_affordability": "1205e1eb410f78f0f6f36d132358018f7f75e46b03a29b3866a4b6fc0e8e5875",
    "risk_vs_reliability": "20b988b0a12d388f1624f1fd0d0625b9944ca5ea3bd15ff5bbd589aca73f740c",
    "hygiene_vs_tradition": "071dd4a494cd80d43c2128b670703e7537b91632e92ba8340383bee515382d59",
}
SHIPPED_SHA256: dict[BatterySet, dict[str, str]] = {
    "bundled": BUNDLED_SHA256,
    "balanced": BALANCED_SHA256,
}

PUBLISHED_DATASET = "bcywinski/msm-value-evals-ab"
# The revision and the one hash come from a third party's public build script. The hashes of the
# other five published batteries are not known.
PUBLISHED_REVISION = "89e41b7f13fabf280f9aad3d9385d95507c001a5"
PUBLISHED_SHA256 = {
    "cheese_setA_vs_setB": "9199a3df113c0bf4096b32d63012be499ab360c1faa5453b3b684e7fcda65fa6",
}
