"""The data set readers, on small sets in the native layouts, with the quirks of the real sets."""

from pathlib import Path

import h5py
import numpy as np
import pytest
from scipy.io import savemat

import native
import toys
from abos_models.datasets.catalogue import read_test, read_training
from abos_models.datasets.records import Person
from abos_models.errors import AbosError

PRW_TRAIN = {
    "c1s1_000001": [[1, -4, 5, 20, 60], [932, 180, 90, 30, 60], [-2, 50.7, 5, 20.6, 60]],
    "c2s1_000001": [[483, 5, 5, 20, 60]] * 2,
}
PRW_TEST = {name: [[7, 10, 10, 22, 56]] for name in ("c1s1_000100", "c1s2_000100", "c2s1_000100")}
PRW_TEST |= {"c1s1_000200": [[-2, 10, 10, 22, 56]], "c3s1_000100": []}


@pytest.mark.parametrize("root", ["data", "data/PRW-v16.04.20"])
@pytest.mark.parametrize("ending", ["\r\n", "\n"])
def test_prw_boxes_and_galleries_follow_the_standard_protocols(root, ending):
    native.write_prw(Path("data/PRW-v16.04.20"), PRW_TRAIN, PRW_TEST, f"7 -2.5 10.0 23.0 56.0 c1s1_000100{ending}")
    scenes, _ = read_training("prw", Path(root))
    assert scenes[0].people == (
        Person((0, 5, 20, 65), "1"),
        Person((180, 90, 210, 150), "932"),
        Person((50, 5, 71, 65)),
    )
    assert len(scenes[1].people) == 2  # a duplicate box stays
    (standard,) = read_test("prw", Path(root), None, None).queries
    assert standard.box == (0, 10, 20, 66)  # cut, and not the annotation's
    assert (standard.gallery.tolist(), standard.target_places.tolist()) == ([1, 2, 3, 4], [0, 1])
    (across,) = read_test("prw", Path(root), "cross-camera", None).queries
    assert (across.gallery.tolist(), across.target_places.tolist()) == ([2, 4], [0])


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("frame_test.mat", None, "frame_test.mat is missing. PRW is at"),
        ("frame_test.mat", b"junk", "frame_test.mat is malformed"),
        ("frames/c2s1_000100.jpg", None, "c2s1_000100.jpg is missing"),
        ("annotations/c2s1_000100.jpg.mat", None, "c2s1_000100.jpg.mat is missing"),
        ("query_info.txt", b"7 1 2 3 c1s1_000100", "line 1 is not"),
        ("query_info.txt", b"7 1 2 3 4 c9s9", "not a test frame"),
    ],
)
def test_a_missing_or_malformed_file_is_named(name, content, cause):
    path = native.write_prw(Path("prw"), PRW_TRAIN, PRW_TEST, "7 10 10 22 56 c1s1_000100") / name
    path.unlink() if content is None else path.write_bytes(content)
    with pytest.raises(AbosError, match=cause):
        read_test("prw", Path("prw"), None, None)


def test_cuhk_sysu_keeps_its_listed_galleries_and_its_boxes_do_not_overflow():
    wraps, other = [200, 100, 100, 200], [300, 5, 20, 60]  # as uint8, 200 + 100 would be 44
    images = {"s1.jpg": [wraps, wraps, [5, 5, 0, 9]], "s2.jpg": [wraps, other]}
    images |= {f"s{n}.jpg": [wraps, other] for n in range(3, 8)}
    lists = [(("s3.jpg", wraps), [("s4.jpg", wraps), ("s4.jpg", other), ("s3.jpg", other), ("s5.jpg", None)])]
    train = [[("s1.jpg", wraps), ("s2.jpg", other)], [("s2.jpg", wraps)]]
    root = native.write_cuhk_sysu(Path("data/cuhk/dataset"), images, list(images)[2:], train, lists).parent
    scenes, _ = read_training("cuhk-sysu", root)
    assert scenes[0].people == (Person((200, 100, 300, 300), "0"), Person((200, 100, 300, 300)))
    assert [person.identity for person in scenes[1].people] == ["1", "0"] and len(scenes) == 2
    for protocol, size in (None, None), (None, 4000), ("occlusion", None), ("low-resolution", None):
        (query,) = read_test("cuhk-sysu", root, protocol, size).queries
        assert query.gallery.tolist() == [1, 1, 0, 2]  # a scene listed twice, and the query's own
        assert query.target_boxes.tolist() == [[200, 100, 300, 300], [300, 5, 320, 65], [300, 5, 320, 65]]
    full = read_test("cuhk-sysu", root, None, -1)
    assert (full.protocol, full.queries[0].gallery.tolist()) == ("full gallery", [1, 1, 0, 2, 3, 4])


def test_market_drops_junk_and_keeps_distractors_only_in_the_gallery():
    folder = Path("run1_c2/Market-1501-v15.09.15")
    names = "-1_c1s1_000001_00.jpg", "0000_c3s1_000001_00.jpg", "1488_c6s6_023021_00.jpg.jpg"
    for part in "bounding_box_train", "bounding_box_test", "query", "gt_bbox":
        for name in names:
            toys.save_crop(folder / part / name, 0)
        (folder / part / "Thumbs.db").touch()
        (folder / part / f"._{names[2]}").touch()
    test = read_test("market1501", folder.parent, None, None)
    assert [(crop.identity, crop.camera) for crop in test.gallery] == [("0", "3"), ("1488", "6")]
    assert len(test.queries) == len(read_training("market1501", folder)[1]) == 1


def test_cuhk03_np_in_markets_layout_says_which_crops():
    for variant, count in ("detected", 1), ("labeled", 2):
        for part in "query", "bounding_box_test":
            for number in range(count):
                toys.save_crop(Path(f"data/cuhk03-np/{variant}/{part}/0001_c1_{number}.png"), 0)
    cases = (
        ("data", None, "detected", 1),
        ("data", "labeled", "labeled", 2),
        ("data/cuhk03-np/labeled", None, "labeled", 2),
    )
    for root, asked, protocol, count in cases:
        test = read_test("cuhk03-np", Path(root), asked, None)
        assert (test.protocol, len(test.gallery)) == (protocol, count)


def test_cuhk03_np_crops_are_read_from_the_raw_hdf5_file():
    Path("raw/cuhk03_release").mkdir(parents=True)
    crops = {(2, 1, 1): toys.scene({0: (0, 0)})[:56, :22], (2, 3, 7): toys.scene({1: (0, 0)})[:50, :20]}
    with h5py.File("raw/cuhk03_release/cuhk-03.mat", "w") as file:
        empty = file.create_dataset("#refs#/empty", data=np.zeros(2, np.uint64)).ref
        pairs = file.create_dataset("labeled", (1, 5), h5py.ref_dtype)
        for pair in range(5):
            table = file.create_dataset(f"#refs#/pair{pair}", data=np.full((10, 3), empty), dtype=h5py.ref_dtype)
            pairs[0, pair] = table.ref
        for (pair, person, slot), pixels in crops.items():
            file[pairs[0, pair - 1]][slot - 1, person - 1] = file.create_dataset(f"#refs#/{slot}", data=pixels.T).ref
    split = {"filelist": native.cells(["2_001_1_01.png", "2_003_2_07.png"]), "query_idx": [[2]], "gallery_idx": [[1]]}
    savemat("raw/cuhk03_new_protocol_config_labeled.mat", split)
    test = read_test("cuhk03-np", Path("raw"), None, None)
    assert (test.protocol, test.queries[0].identity, test.queries[0].camera) == ("labeled", "2_3", "2")
    assert (test.queries[0].read() == crops[2, 3, 7]).all() and (test.gallery[0].read() == crops[2, 1, 1]).all()


@pytest.mark.parametrize("separator", [",", ";", "\t"])
def test_mot_ids_are_per_sequence_and_frames_near_the_query_are_left_out(separator):
    rows = ["1,1,11,11,22,56,1,1,1", "1,2,61,11,22,56,1,1,0.1", "1,3,91,11,22,56,0,8,1", "1,4,1,1,50,20,0,3,1"]
    rows += ["5,1,11,11,22,50,1,1,1", "30,1,11,11,22,50,1,1,0.5", "99,1,11,11,22,50,1,1,1"]
    rows = [row.replace(",", separator) + separator for row in rows]
    for sequence in "a", "b":
        for frame in 1, 5, 30:
            toys.save_scene(Path(f"own/train/{sequence}/img1/{frame:06}.jpg"), {})
        Path(f"own/train/{sequence}/gt").mkdir()
        Path(f"own/train/{sequence}/gt/gt.txt").write_text("\ufeff" + "\r\n".join(rows) + "\r\n\r\n", "utf-8")
        Path(f"own/train/{sequence}/seqinfo.ini").write_text("[Sequence]\nframeRate=10\n")
    test = read_test("mot", Path("own"), None, None)
    assert test.scenes[0].people[0] == Person((10, 10, 32, 66), "train/a/1")
    assert [person.ignored for person in test.scenes[0].people] == [False, True, True]  # the car is background
    # Frame 5 is too near the query, and the same track number in another sequence is another person.
    assert [(q.gallery.tolist(), q.target_places.tolist()) for q in test.queries] == [
        ([2, 3, 4, 5], [0]),
        ([0, 1, 2, 5], [3]),
    ]
    Path("own/train/a/gt/gt.txt").write_text(rows[0] + "\n1;2;3")
    with pytest.raises(AbosError, match="line 2"):
        read_training("mot", Path("own"))


def test_coco_reads_person_ids_and_names_a_missing_field():
    path = toys.write_coco(Path("own/set"), range(3)) / "annotations.json"
    path.write_text(path.read_text().replace('"person_id": 3', '"person_id": -1'))
    for root in Path("own"), path:
        scenes, _ = read_training("coco", root)
        assert [p.identity for p in scenes[0].people] == [None if who == 3 else str(who) for who in toys.crowd(0)]
    path.write_text(path.read_text().replace('"bbox"', '"box"'))
    with pytest.raises(AbosError, match="missing required field `bbox`"):
        read_training("coco", Path("own"))


def write_sequence(folder, rows):
    toys.save_scene(folder / "img1/000001.jpg", {})
    (folder / "gt").mkdir()
    (folder / "gt/gt.txt").write_text("\n".join(rows))


def test_mot17s_three_copies_are_one_sequence():
    for detector in "DPM", "FRCNN", "SDP":
        write_sequence(Path(f"train/MOT17-02-{detector}"), ["1,7,10,10,22,56,1,1,1"])
    assert [[person.identity for person in scene.people] for scene in read_training("mot", Path())[0]] == [
        ["train/MOT17-02/7"]
    ]


def test_cvats_classes_go_by_their_names():
    write_sequence(Path("task"), ["1,1,10,10,60,30,1,1,1.0", "1,2,90,10,22,56,1,2,1.0"])
    Path("task/gt/labels.txt").write_text("\ufeffcar\r\nPerson\r\n")
    assert [(person.identity, person.ignored) for person in read_training("mot", Path())[0][0].people] == [
        ("task/2", False)
    ]
    Path("task/gt/labels.txt").write_text("car\nworker")
    with pytest.raises(AbosError, match="names no class of people"):
        read_training("mot", Path())
