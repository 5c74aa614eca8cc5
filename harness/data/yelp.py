"""The Yelp Open Dataset's own files: reviews, joined in a stream to their businesses' names."""

import posixpath
from collections import Counter
from dataclasses import replace

from harness import storage
from harness.data.table import Numbered, Request, read_table
from harness.errors import UserError

REVIEWS, BUSINESSES = "yelp_academic_dataset_review", "yelp_academic_dataset_business"
ID = "business_id"
REVIEW_COLUMNS = {"review_id", "user_id", ID, "stars", "useful", "funny", "cool", "text", "date"}


def is_reviews(url: str) -> bool:
    return posixpath.basename(url).startswith(f"{REVIEWS}.")


def businesses_beside(url: str) -> str:
    folder = posixpath.dirname(storage.absolute(url))
    for name in storage.names(folder):
        if name.startswith(f"{BUSINESSES}."):
            return storage.join(folder, name)
    raise UserError(f"{url} has no business names. Put {BUSINESSES}.json in the same folder.")


def read_joined(url: str, request: Request, counts: Counter[str]) -> Numbered:
    """Only the businesses are held in memory."""

    def part(of_reviews: bool) -> Request:
        required = {
            k: v for k, v in request.required.items() if (k in REVIEW_COLUMNS) == of_reviews
        }
        return replace(request, required={**required, ID: "data.path"}, optional=())

    businesses = {
        row[ID]: row for _, row in read_table(businesses_beside(url), part(False), counts)
    }
    for number, review in read_table(url, part(True), counts):
        if business := businesses.get(review[ID]):
            counts["joined"] += 1
            yield number, business | review
        else:
            counts["business not in the business file"] += 1
