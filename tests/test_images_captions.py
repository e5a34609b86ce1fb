import json

import pandas as pd
import pytest
import torch
from PIL import Image

from flowsteer.domains.imaging.caption_files import match_captions
from flowsteer.domains.imaging.dataset import Images
from flowsteer.domains.imaging.prepare import prepare
from flowsteer.domains.text_images.attributes import measure
from flowsteer.domains.text_images.captions import Captions
from flowsteer.domains.text_images.embed_captions import embed_captions
from flowsteer.domains.text_images.sampler import prompts
from flowsteer.domains.text_images.text_encoder import TextEncoder
from flowsteer.errors import InputError

NAMES = ["cats/1.JPG", "dogs/1.png", "dogs/rex.webp"]
TEXTS = ["a dark , wide zero", "one", "a bright two"]


def matched(path, content):
    path.write_text(content, encoding="utf-8")
    return match_captions(path, NAMES, range(3), "file_name", "caption")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", 'file_name,caption\ncats/1.JPG,"Tom, asleep"\ndogs/1.png,NA\nrex.webp,café\nbirds/1.png,other\n'),
        ("a.csv", "\ufeffMine\n\nCaption;File Name\nTom, asleep;C:\\data\\cats\\1.jpg\nNA;./dogs/1\n café ;REX\n"),
        (
            "a.JSONL",
            '\ufeff{"file_name": "1.JPG", "caption": "Tom, asleep"}\r\n\n{"file_name": "dogs/1.png", "Caption": "NA"}\n'
            '{"file_name": "/data/dogs/rex.webp", "caption": "caf\\u00e9", "id": 3}',
        ),
    ],
)
def test_captions_match_however_the_file_is_written(tmp_path, name, content):
    assert matched(tmp_path / name, content) == {0: "Tom, asleep", 1: "NA", 2: "café"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "file_name,caption\n1,x\n", "could be cats/1.JPG or dogs/1.png"),
        ("a.csv", "file_name,caption\nrex,x\nrex.webp,y\n", "more than one caption"),
        ("a.csv", "file_name,caption\nrex,x\ncats/1,y\n", "1 of the images, such as dogs/1.png"),
        ("a.jsonl", '{"file_name": "rex", "text": "x"}', "line 1.*text.*caption_column"),
        ("a.jsonl", '\n{"file_name": ', "line 2 is not JSON"),
        ("a.jsonl", '{"file_name": "rex", "caption": ["x", "y"]}', "one piece of text"),
    ],
)
def test_unclear_captions_are_refused(tmp_path, name, content, message):
    with pytest.raises(InputError, match=message):
        matched(tmp_path / name, content)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "image_id,label,caption_enriched\nn00000001_5_n00000001,0,a fish\nILSVRC2012_val_00000007,0,\n"),
        (
            "a.jsonl",
            '{"image_id": "n00000001_5.JPEG", "caption_enriched": "a fish"}\n'
            '{"image_id": "ILSVRC2012_val_00000007_n00000001.JPEG", "caption_enriched": NaN}',
        ),
    ],
)
def test_visual_layers_columns_are_read_by_default(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    names = ["train/n00000001/n00000001_5.JPEG", "val/n00000001/ILSVRC2012_val_00000007.JPEG"]
    assert match_captions(tmp_path / name, names, range(2), "file_name", "caption") == {0: "a fish", 1: ""}


def test_captions_in_parquet(tmp_path):
    table = pd.DataFrame({"image_id": ["cats/1", "dogs/1", "rex"], "caption_enriched": ["Tom", None, "café"]})
    table.assign(boxes=[[1], [], [2]]).to_parquet(path := tmp_path / "a.parquet")
    assert match_captions(path, NAMES, range(3), "file_name", "caption") == {0: "Tom", 1: "", 2: "café"}
    for column, message in (("boxes", "one piece of text"), ("text", "Available: boxes, caption_enriched")):
        with pytest.raises(InputError, match=message):
            match_captions(path, NAMES, range(3), "image_id", column)


def with_gaps(root, text=lambda number: ["", " ", *TEXTS][number % 5]):
    for number in range(20):
        Image.new("L", (4, 4), number).save(root / f"{number}.png")
    (root / "a.csv").write_text("file_name,caption\n" + "".join(f'{number},"{text(number)}"\n' for number in range(20)))
    return {"path": root, "size": 4, "channels": 1, "validation": 8, "test": 0}


def test_images_with_empty_captions_are_dropped_and_counted(tmp_path, capsys):
    summary = prepare(tmp_path / "out", captions=tmp_path / "a.csv", **with_gaps(tmp_path))
    assert (summary["empty_captions"], sum(summary["counts"].values())) == (8, 12)
    assert "dropping 8 images" in capsys.readouterr().err
    images = Images(tmp_path / "out")
    for split in ("train", "validation"):
        numbers = ((images.pixels(split)[:, 0, 0, 0] + 1) * 127.5).round().long()
        assert images.captions(split) == [TEXTS[number % 5 - 2] for number in numbers]
    with pytest.raises(InputError, match="all the captions of the train split are empty"):
        prepare(tmp_path / "none", captions=tmp_path / "a.csv", **with_gaps(tmp_path, lambda _: ""))


def test_images_prepared_without_captions_take_them_from_a_file(tmp_path, sentence_encoder):
    settings = with_gaps(tmp_path)
    prepare(tmp_path / "plain", **settings)
    prepare(tmp_path / "captioned", captions=tmp_path / "a.csv", **settings)
    summary = embed_captions(
        tmp_path / "late", tmp_path / "plain", encoder=sentence_encoder, captions=tmp_path / "a.csv"
    )
    embed_captions(tmp_path / "early", tmp_path / "captioned", encoder=sentence_encoder)
    late, early = Captions(tmp_path / "late"), Captions(tmp_path / "early")
    assert summary["empty"] == 8
    assert torch.equal(late.embeddings("train", late.training_rows), early.embeddings("train"))
    assert late.texts("validation", late.captioned_rows("validation")) == early.texts("validation")
    split, rows = prompts(tmp_path / "late", "validation", torch.arange(100))
    assert "" in late.texts(split) and set(late.texts(split, rows)) == set(early.texts(split))


def test_attributes_are_measured_apart():
    pixels = torch.full((4, 1, 10, 10), -0.9)
    pixels[0, :, 2:8, 1:3], pixels[1, :, 2:8, 5:7], pixels[2, :, 2:8, 1:7] = 0, 1, 0
    # n adjacent columns have the variance (n^2 - 1) / 12.
    expected = [[0.5, 0.05], [1, 0.05], [0.5, (35 / 12) ** 0.5 / 10], [0, 0]]
    assert torch.allclose(measure(pixels), torch.tensor(expected))


def save_tokenizer(folder):
    transformers = pytest.importorskip("transformers")
    words = (
        "[PAD] [UNK] [CLS] [SEP] [MASK] a , dark bright narrow wide zero one two three four five six seven eight nine"
    )
    transformers.BertTokenizer(vocab={word: i for i, word in enumerate(words.split())}).save_pretrained(folder)
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
    return transformers, sizes, {**sizes, "vocab_size": len(words.split()), "max_position_embeddings": 12}


@pytest.fixture(scope="module")
def sentence_encoder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    transformers, _, text = save_tokenizer(folder)
    transformers.BertModel(transformers.BertConfig(**text), add_pooling_layer=False).save_pretrained(folder)
    return str(folder)


def test_sentence_embeddings_are_unit_means_whatever_the_padding(sentence_encoder):
    encoder = TextEncoder(sentence_encoder)
    for text, found in zip(TEXTS, encoder(TEXTS), strict=True):
        mean = encoder.model(**encoder.tokenizer(text, return_tensors="pt")).last_hidden_state[0].mean(dim=0)
        assert torch.allclose(found, mean / mean.norm(), atol=1e-5)
    assert torch.equal(encoder(["one " * 100]), encoder(["one " * 10]))


def test_clip_embeddings_are_those_of_the_whole_model(tmp_path):
    transformers, sizes, text = save_tokenizer(tmp_path)
    text |= {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.CLIPConfig(text_config=text, vision_config={**sizes, "image_size": 32}, projection_dim=6)
    model = transformers.CLIPModel(config).eval()
    model.save_pretrained(tmp_path)
    encoder = TextEncoder(str(tmp_path))
    tokens = encoder.tokenizer(TEXTS, padding=True, return_tensors="pt", return_token_type_ids=False)
    assert encoder.width == 6
    assert torch.allclose(
        encoder(TEXTS), model(**tokens, pixel_values=torch.zeros(1, 3, 32, 32)).text_embeds, atol=1e-5
    )
    transformers.CLIPTextModel(config.text_config).save_pretrained(tmp_path)
    with pytest.raises(InputError, match="lacks weights"):
        TextEncoder(str(tmp_path))


def test_each_distinct_caption_is_embedded_once_and_stays_with_its_image(tmp_path, sentence_encoder, monkeypatch):
    for number in range(12):
        Image.new("L", (4, 4), number).save(tmp_path / f"{number}.png")
    lines = [json.dumps({"file_name": number, "caption": TEXTS[number % 3]}) for number in range(12)]
    (tmp_path / "captions.jsonl").write_text("\n".join(lines))
    prepare(tmp_path / "images", path=tmp_path, size=4, channels=1, captions=tmp_path / "captions.jsonl", test=0)
    expected, seen, embed = TextEncoder(sentence_encoder)(TEXTS), [], TextEncoder.__call__
    monkeypatch.setattr(TextEncoder, "__call__", lambda self, texts: seen.extend(texts) or embed(self, texts))
    embed_captions(tmp_path / "out", tmp_path / "images", encoder=sentence_encoder, batch=2)
    captions = Captions(tmp_path / "out")
    numbers = ((Images(tmp_path / "images").pixels("train")[:, 0, 0, 0] + 1) * 127.5).round().long()
    assert sorted(seen) == sorted(TEXTS)
    assert torch.allclose(captions.embeddings("train"), expected[numbers % 3], atol=1e-5)
    assert len(captions.training_rows) == 11


def test_templated_captions_are_followed_by_their_images_and_some_are_held_out(tmp_path, sentence_encoder):
    prepare(tmp_path / "images", builtin="digits", size=8, channels=1, test=0.3, validation=0)
    with pytest.raises(InputError, match="has no captions"):
        embed_captions(tmp_path / "out", tmp_path / "images", encoder=sentence_encoder)
    summary = embed_captions(tmp_path / "out", tmp_path / "images", encoder=sentence_encoder, templated=True)
    captions, pixels = Captions(tmp_path / "out"), Images(tmp_path / "images").pixels("test")
    trained, held = set(captions.texts("train", captions.training_rows)), set(summary["held_out"])
    assert (len(trained), len(held), trained & held) == (35, 5, set())
    assert captions.held_out("test").tolist() == [text in held for text in captions.texts("test")]
    assert captions.followed(pixels, "test", slice(None)).all()
    assert 0.4 < captions.followed(pixels.roll(1, 0), "test", slice(None)).float().mean() < 0.6
    white = captions.followed(torch.ones_like(pixels), "test", slice(None)).all(dim=1)
    assert white.tolist() == [text.startswith("a bright, wide") for text in captions.texts("test")]


@pytest.mark.download
def test_minilm_puts_like_captions_together():
    boot, shoe, bag = TextEncoder("sentence-transformers/all-MiniLM-L6-v2")(
        ["a dark boot", "a black shoe", "a wide bag"]
    )
    assert boot @ shoe > boot @ bag + 0.1
