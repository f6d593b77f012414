"""Listings: the files that record which runs belong to a study file or an output folder."""
