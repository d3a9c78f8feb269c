import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest
from onnx import TensorProto, helper, numpy_helper, save_model
from safetensors import safe_open
from safetensors.numpy import save_file
from tokenizers import Tokenizer

from tiergate.core.errors import TiergateError
from tiergate.embedding import convert
from tiergate.embedding.download import model_folder
from tiergate.embedding.encoder import DEFAULT_MODEL, load_encoder

WORDS = ["[UNK]", "[CLS]", "[SEP]", "where", "is", "my", "order"]


@pytest.fixture(scope="module")
def published():
    return model_folder(DEFAULT_MODEL)


@pytest.fixture
def folder(published, tmp_path, monkeypatch):
    """The default model's first layer with a WordPiece vocabulary of four words."""
    monkeypatch.setenv("TIERGATE_CACHE_DIR", str(tmp_path / "cache"))
    folder = tmp_path / "model"
    folder.mkdir()
    with safe_open(published / "model.safetensors", "np") as tensors:
        names = tensors.keys()
        kept = [name for name in names if name.startswith(("embeddings.", "encoder.layer.0."))]
        weights = {name: tensors.get_tensor(name) for name in kept if name != convert.TABLE}
        weights[convert.TABLE] = tensors.get_slice(convert.TABLE)[100 : 100 + len(WORDS)]
    save_file({f"bert.{k}": v for k, v in weights.items()}, folder / "model.safetensors")
    shutil.copyfile(published / "config.json", folder / "config.json")
    edit_config(folder, num_hidden_layers=1)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 1], "sep": ["[SEP]", 2]},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
            "vocab": {word: number for number, word in enumerate(WORDS)},
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def in_another_process(code, **environment):
    imports = "from tiergate.core.errors import *; from tiergate.embedding.encoder import *"
    command = [sys.executable, "-c", f"{imports}\n{code}"]
    return subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)


def test_a_local_folder_is_converted_once_for_all_who_start_together(folder, capsys):
    with ThreadPoolExecutor(3) as pool:
        encoders = list(pool.map(load_encoder, [str(folder)] * 3))
    assert capsys.readouterr().err.count("Converting") == 1
    assert encoders[0].tokens.framed("where is my cat") == (1, 3, 4, 5, 0, 2)


def test_identity_follows_the_content_and_not_the_place(folder, tmp_path):
    identity = load_encoder(str(folder)).identity
    assert load_encoder(str(shutil.copytree(folder, tmp_path / "copy"))).identity == identity
    edit_config(folder, layer_norm_eps=0.1)
    assert load_encoder(str(folder)).identity != identity


def test_a_users_graph_gets_token_ids_and_is_pooled_as_the_model_says(folder, tmp_path):
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["states"])],
        "one-hot",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
            for name in ("input_ids", "attention_mask")
        ],
        [helper.make_tensor_value_info("states", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.eye(len(WORDS), dtype=np.float32), "table")],
    )
    path = tmp_path / "own.onnx"
    save_model(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path
    )
    by_mean = load_encoder(str(folder), path)
    vectors = by_mean.encode(["my order", "where is my order"])
    assert vectors[0].tolist() == [0, 0.5, 0.5, 0, 0, 0.5, 0.5]
    assert by_mean.identity != load_encoder(str(folder)).identity

    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling" / "config.json").write_text('{"pooling_mode_cls_token": true}')
    assert load_encoder(str(folder), path).encode(["my order"]).tolist() == [[0, 1, 0, 0, 0, 0, 0]]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: edit_config(folder, model_type="mpnet"), "not a plain BERT"),
        (lambda folder: (folder / "model.safetensors").write_text("?"), "Cannot read the encoder"),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "Cannot read the encoder"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "has no tokenizer.json"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_bad_folder_is_a_clear_error(folder, spoil, message):
    spoil(folder)
    with pytest.raises(TiergateError, match=message):
        load_encoder(str(folder))


def test_a_missing_provider_or_a_bad_graph_is_a_clear_error(folder):
    with pytest.raises(TiergateError, match="has no AbacusExecutionProvider"):
        load_encoder(str(folder), providers=["AbacusExecutionProvider"])
    with pytest.raises(TiergateError, match="Cannot load the ONNX file"):
        load_encoder(str(folder), folder / "config.json")


@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("fallbacks", [[], ["CPUExecutionProvider"]])
def test_provider_that_is_listed_but_does_not_start_is_an_error(folder, monkeypatch, fallbacks):
    """Simulates onnxruntime-gpu without CUDA's libraries: the session gets only the CPU."""
    available = ["CUDAExecutionProvider", "CPUExecutionProvider"]
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: available)
    with pytest.raises(TiergateError, match=r"could not start CUDAExecutionProvider.*cuDNN"):
        load_encoder(str(folder), providers=["CUDAExecutionProvider", *fallbacks])


def test_a_warm_load_needs_neither_the_network_nor_the_download(encoder, tmp_path):
    done = in_another_process(
        "print(load_encoder().identity)", HF_HUB_OFFLINE="1", HF_HUB_CACHE=str(tmp_path)
    )
    assert (done.stdout.strip(), done.stderr) == (encoder.identity, "")


def test_a_failed_download_is_one_line(tmp_path):
    done = in_another_process(
        "try: load_encoder()\nexcept TiergateError as error: print(error)",
        HF_HUB_OFFLINE="1",
        HF_HUB_CACHE=str(tmp_path),
        TIERGATE_CACHE_DIR=str(tmp_path),
    )
    (line,) = done.stdout.splitlines()
    assert line.startswith(f"Cannot download the encoder {DEFAULT_MODEL}")


def test_sentencepiece_gives_the_published_tokenizers_tokens(encoder, published):
    tokenizer = Tokenizer.from_file(str(published / "tokenizer.json")).compile()
    for text in [
        "Where's  my order #A-1001?",
        "我的包裹到哪了，ＳＦ１２３",
        "où est 😀 \U0010fffd",
    ]:
        assert list(encoder.tokens.framed(text)) == tokenizer.encode(text).ids
