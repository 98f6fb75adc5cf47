import unicodedata
from itertools import permutations

from radlake.keys import person_id, person_ids
from radlake.readers.centres import centre_spellings, is_forgotten, settled_centres

COMPOSED = "Zürich"
DECOMPOSED = unicodedata.normalize("NFD", COMPOSED)


def test_case_and_unicode_form_make_one_centre_in_any_order():
    right = {"north": "North", "North": "North", DECOMPOSED: COMPOSED, "zürich": COMPOSED, "Zurich": "Zurich"}
    assert all(centre_spellings(order) == right for order in permutations(right))


def test_a_stored_spelling_is_kept_so_that_no_person_id_changes():
    assert centre_spellings(["North", COMPOSED], ["north", DECOMPOSED]) == {
        "North": "north",
        COMPOSED: DECOMPOSED,
    }
    assert centre_spellings(["north", "North"], ["north", "North"]) == {"north": "north", "North": "North"}


def test_many_people_get_the_ids_that_each_would():
    subjects = ["007", "", DECOMPOSED, '"],["person","x', "\\", "\x7f😀"]
    assert person_ids([COMPOSED] * 6, subjects) == [person_id(COMPOSED, each) for each in subjects]
    assert person_ids([], []) == []


def test_the_first_collection_that_names_a_centre_spells_it():
    assert settled_centres(["north"], ["NORTH", "Oslo"], ["oslo", "rome"]) == ("north", "Oslo", "rome")


def test_another_spelling_does_not_bring_a_forgotten_person_back():
    forgotten = {person_id("north", "P1")}
    assert is_forgotten("north", "North", "P1", forgotten)
    assert is_forgotten("North", "north", "P1", forgotten)
    assert not is_forgotten("North", "north", "P2", forgotten)
