import json
import pickle
import shutil
import subprocess
import tracemalloc
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pytest

from intervalq.controllers.base import Standing
from intervalq.controllers.database import Database, hdf5, save
from intervalq.controllers.database.trees import checksum, to_tree
from intervalq.models.errors import InputError

FORMAT_1 = Path(__file__).parent / "format1.h5"
STATES = np.random.default_rng(0).uniform(-1, 1, (50, 2))


@pytest.fixture
def path(tmp_path, cart_controller):
    save(tmp_path / "cart.h5", {"cart": cart_controller}).close()
    return tmp_path / "cart.h5"


def edit(path, change, seal=True):
    """Change the file with h5py. Sealing it again leaves the reader's other checks to notice."""
    with h5py.File(path, "r+") as file:
        change(file)
    if seal:
        with path.open("r+b") as stream:
            hdf5.seal(stream)


def edit_index(path, change):
    def rewrite(file):
        index = json.loads(file.pop("index")[:].tobytes())
        change(index)
        file["index"] = text = np.frombuffer(json.dumps(index).encode(), np.uint8)
        file.attrs["index_checksum"] = np.bytes_(checksum(text))

    edit(path, rewrite)


def test_a_loaded_controller_answers_as_the_trained_one(path, cart_controller):
    for database in Database.open(path), pickle.loads(pickle.dumps(Database.open(path))):
        loaded, trained = database.controllers["cart"].query(STATES), cart_controller.query(STATES)
        assert trained.certified.any()
        np.testing.assert_equal(vars(loaded), vars(trained))


def test_the_first_format_still_opens_verifies_and_saves_unchanged(tmp_path):
    old = Database.open(FORMAT_1)
    assert old.failures == ["healthy"]
    assert [verdict.faults for verdict in old.verify()] == [[]] * 3
    new = save(tmp_path / "new.h5", old.controllers, old.banks, old.untrained)
    for before, after in (old.controllers, new.controllers), (old.banks, new.banks):
        assert {name: entry.checksum for name, entry in after.entries.items()} == {
            name: checksum(to_tree(item)) for name, item in before.items()
        }


def test_any_name_is_kept_and_twins_are_stored_once(tmp_path, path, cart_controller):
    names = ["a/b", "a%2Fb", ".", "..", "", "é <b>\n", "x" * 1000]
    database = save(tmp_path / "names.h5", dict.fromkeys(names, cart_controller))
    assert list(database.controllers) == names
    assert all(database.controllers.read(name).state_names == ("position", "speed") for name in names)
    with h5py.File(database.path) as file:
        assert len({group.id for group in file["controllers"].values()}) == 1


def test_other_hdf5_readers_see_plain_arrays(path, cart_controller):
    with h5py.File(path) as file:
        np.testing.assert_array_equal(file["controllers/cart/problem/A"], cart_controller.problem.A)
        assert file["controllers/cart/problem"].attrs["dt"] == 0.2
    if shutil.which("h5dump"):
        assert '"position"' in subprocess.run(["h5dump", path], capture_output=True, text=True, check=True).stdout


def test_every_flipped_bit_and_every_truncation_is_refused(path):
    whole, random = path.read_bytes(), np.random.default_rng(1)
    for place in [*range(0, 400, 9), len(whole) - 1, *random.integers(len(whole), size=60)]:
        flipped = bytearray(whole)
        flipped[place] ^= 1 << random.integers(8)
        for damaged in flipped, whole[:place]:
            path.write_bytes(damaged)
            with pytest.raises(InputError, match=r"cart\.h5: "):
                Database.open(path)


def test_a_newer_format_is_refused_as_such(path):
    edit(path, lambda file: file.attrs.modify("format_version", 3), seal=False)
    with pytest.raises(InputError, match=r"format 3.*newer intervalq"):
        Database.open(path)


def test_a_foreign_file_is_neither_read_nor_overwritten(tmp_path, cart_controller):
    (tmp_path / "notes.txt").write_text("notes")
    with h5py.File(tmp_path / "other.h5", "w") as file:
        file["data"] = [1.0]
    for foreign in list(tmp_path.iterdir()):
        before = foreign.read_bytes()
        with pytest.raises(InputError, match="not an intervalq database"):
            save(foreign, {"cart": cart_controller})
        assert foreign.read_bytes() == before


def other_file(group):
    return str(Path(group.file.filename).with_name("other.h5"))


REPLACEMENTS = {
    "match its checksum": lambda group: group.create_dataset("A", data=np.eye(2)),
    "external or symbolic link": lambda group: group.__setitem__("A", h5py.ExternalLink(other_file(group), "/A")),
    "external dataset": lambda group: group.create_dataset("A", (2, 2), "f8", external=[(other_file(group), 0, 32)]),
    "filtered": lambda group: group.create_dataset("A", data=np.eye(2), compression="gzip"),
    "larger than the file": lambda group: group.create_dataset("A", (10**4, 10**4), "f8"),
    "neither numbers nor": lambda group: group.create_dataset("A", data="text"),
    "16 levels": lambda group: group.__setitem__("A", group),
}


@pytest.mark.parametrize("cause", REPLACEMENTS)
def test_an_entry_that_we_would_not_write_is_refused_in_little_memory(path, cause):
    def change(file):
        del file["controllers/cart/problem/A"]
        REPLACEMENTS[cause](file["controllers/cart/problem"])

    edit(path, change)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=cause):
            Database.open(path).controllers["cart"]
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


def test_a_file_cannot_name_a_class_of_its_own(path):
    edit_index(path, lambda index: index["controllers"]["cart"].update(kind="pathlib.Path"))
    with pytest.raises(InputError, match="is not one that this version"):
        Database.open(path).controllers["cart"]


def test_verify_finds_a_false_certificate_and_a_false_index(tmp_path, cart_controller):
    false = replace(cart_controller, hull=replace(cart_controller.hull, costs=cart_controller.hull.costs / 2))
    modest = replace(cart_controller, standing=Standing.BEST_EFFORT)
    path = save(tmp_path / "false.h5", {"true": cart_controller, "false": false, "modest": modest}).path
    edit_index(path, lambda index: index["controllers"]["modest"]["summary"].update(standing="certified"))
    faults = {verdict.name: verdict.faults for verdict in Database.open(path).verify()}
    assert not faults["true"]
    assert faults["false"]
    assert "misstates its standing" in faults["modest"][-1]


@pytest.mark.parametrize(
    "lie", [{"coverage": 0.999}, {"points": 10**6}, {"dt": 0.01}, {"tolerated": {"all": 9.0}}, {"risk of anything": 0}]
)
def test_verify_finds_an_index_that_flatters(path, lie):
    edit_index(path, lambda index: index["controllers"]["cart"]["summary"].update(lie))
    (verdict,) = Database.open(path).verify()
    assert f"misstates its {next(iter(lie))}" in verdict.faults[0]


def test_verify_finds_an_index_that_misstates_a_bank(tmp_path):
    path = shutil.copy(FORMAT_1, tmp_path / "old.h5")
    invented = {"name": "wing-off", "controllers": {}, "reason": ""}
    edit_index(path, lambda index: index["banks"]["approach"]["summary"]["scenarios"].append(invented))
    assert Database.open(path).verify()[-1].faults == ["the index misstates its scenarios"]


def test_verify_finds_an_index_that_moves_an_operating_point(tmp_path):
    old = Database.open(FORMAT_1)
    assert old.points == {"approach": {}}
    new = save(tmp_path / "new.h5", old.controllers, old.banks)
    assert not new.verify()[-1].faults
    edit_index(new.path, lambda index: index["banks"]["approach"]["summary"]["point"].update(mass_kg=4e5))
    assert Database.open(new.path).verify()[-1].faults == ["the index misstates its point"]


def test_warnings_in_other_words_still_verify(path):
    edit_index(path, lambda index: index["controllers"]["cart"]["summary"].update(warnings=["It is poor."]))
    database = Database.open(path)
    assert (database.warnings, database.verify()[0].faults) == ({"cart": ["It is poor."]}, [])


def test_an_entry_that_borrows_a_checksum_is_read_all_the_same(tmp_path, cart_controller):
    false = replace(cart_controller, hull=replace(cart_controller.hull, costs=cart_controller.hull.costs / 2))
    path = save(tmp_path / "two.h5", {"true": cart_controller, "false": false}).path
    edit_index(path, lambda index: index["controllers"].update(false=index["controllers"]["true"]))
    database = Database.open(path)
    assert [bool(verdict.faults) for verdict in database.verify()] == [False, True]
    assert database.controllers["true"].verify() == []
    with pytest.raises(InputError, match="does not match its checksum"):
        database.controllers["false"]


@pytest.mark.parametrize(
    "entry",
    [
        {"summary": {}},
        {"summary": {"standing": "certified", "warnings": 1}},
        {"summary": []},
        {"training": 1},
        {"kind": []},
    ],
)
def test_a_malformed_index_is_refused(path, entry):
    edit_index(path, lambda index: index["controllers"]["cart"].update(entry))
    with pytest.raises(InputError, match="index is malformed"):
        Database.open(path)


def test_all_that_training_merely_recorded_is_marked_so(path, cart_controller):
    described = Database.open(path).describe("cart")
    assert vars(cart_controller.training).keys() & described.keys() <= set(described["from_training"])
    assert "standing" not in described["from_training"]


def test_verify_finds_a_bank_whose_controller_is_missing(tmp_path):
    old = Database.open(FORMAT_1)
    _, kept = old.controllers
    (_, bank) = save(tmp_path / "half.h5", {kept: old.controllers[kept]}, old.banks).verify()
    assert "is missing" in bank.faults[0]


def test_a_bank_that_cannot_be_checked_fails_with_a_verdict(tmp_path):
    old = Database.open(FORMAT_1)
    bank = old.banks["approach"]
    broken = replace(bank.scenarios[0], trim=replace(bank.trim, commands=np.zeros(0)))
    assert (
        save(tmp_path / "bad.h5", old.controllers, {"approach": replace(bank, scenarios=(broken,))}).verify()[-1].faults
    )


def test_a_reader_keeps_its_view_and_a_failed_save_changes_nothing(path, cart_controller):
    reader = Database.open(path)
    with pytest.raises(AttributeError):
        save(path, {"first": cart_controller, "second": None})
    assert list(Database.open(path).controllers) == ["cart"]
    assert list(path.parent.iterdir()) == [path]
    save(path, {"new": cart_controller})
    assert reader.controllers["cart"].verify() == []
