import json
import multiprocessing
import pickle
import threading
import time

import nishan
import pytest
from conftest import SAMPLE, engine, tagged_by_command

TEXT = "👩‍👩‍👧 Cafe\u0301s in Karachi <b>close</b>. Ayesha Khan left."


def test_results_are_those_of_the_command(model):
    tagger, expected = nishan.Tagger(model), tagged_by_command(model, [TEXT])
    sentences = tagger.tag(TEXT)
    assert [{**sentence, "line": 1} for sentence in json.loads(json.dumps(sentences))] == expected
    assert [TEXT[span["start"] : span["end"]] for span in sentences.spans] == [span["text"] for span in sentences.spans]
    assert "Karachi" in [span["text"] for span in sentences.spans]
    assert tagger.evaluate(SAMPLE / "test.conll") == json.loads(
        engine("eval", "--gold", SAMPLE / "test.conll", "--model", model, "--json")
    )


def test_every_kind_of_document(model):
    forced = {"tokens": ["in", "Karachi"], "id": [1], "force": [{"start": 3, "end": 10, "label": "ORG"}]}
    plain, forced, empty = nishan.Tagger(model).tag_all(iter([("in", "Karachi"), forced, ""]), n_best=2)
    assert (plain[0]["tags"], forced[0]["tags"], forced[0]["id"], empty) == (["O", "B-LOC"], ["O", "B-ORG"], [1], [])
    assert len(plain[0]["n_best"]) == 2


def test_any_id_comes_back_as_it_was_given(model):
    documents = [{"id": 10**30, "text": "Ali left. He ran."}, {"id": ("a", 1), "text": " "}]
    long, empty = nishan.Tagger(model).tag_all(documents)
    assert [sentence["id"] for sentence in long + empty] == [10**30, 10**30, ("a", 1)]
    assert empty == nishan.Tagger(model).tag({**documents[1], "tokens": []})
    assert "Ali" in long._repr_html_()


def test_a_forked_worker_tags_and_trains(model, tmp_path):
    (tmp_path / "vectors").write_text("".join(f"w{number} 0.5 -1\n" for number in range(5000)))
    settings = {"pretrained.words": tmp_path / "vectors", "training.epochs": 1}
    tagger = nishan.train(SAMPLE / "dev.conll", out=tmp_path / "parent", settings=settings, threads=2).tagger
    expected = tagger.tag_all([TEXT] * 200)

    def work():
        assert tagger.tag_all([TEXT] * 200) == expected
        nishan.train(SAMPLE / "dev.conll", out=tmp_path / "child", settings=settings, threads=2)

    worker = multiprocessing.get_context("fork").Process(target=work, daemon=True)
    worker.start()
    # Only a worker that hangs comes near this.
    worker.join(120)
    assert worker.exitcode == 0


def test_a_gold_type_that_the_model_lacks_is_warned_of(model, tmp_path):
    (tmp_path / "gold.conll").write_text("we\tO\nran\tB-EVENT\n")
    with pytest.warns(UserWarning, match="the model has no EVENT"):
        nishan.Tagger(model).evaluate(tmp_path / "gold.conll")


def test_a_pickle_holds_the_model(model, tmp_path):
    copy = tmp_path / "model"
    copy.write_bytes((model / "model.safetensors").read_bytes())
    pickled = pickle.dumps(nishan.Tagger(copy, threads=1))
    copy.unlink()
    assert pickle.loads(pickled).tag(TEXT) == nishan.Tagger(model).tag(TEXT)


def test_a_notebook_shows_text_as_text(model):
    html = nishan.Tagger(model).tag(TEXT)._repr_html_()
    assert "<b>" not in html
    assert ">Karachi</mark>" in html


def test_mistakes_raise_and_other_scripts_warn(model):
    with pytest.raises(nishan.NishanError, match="cannot read"):
        nishan.Tagger("missing")
    with pytest.raises(nishan.NishanError, match="document 2: token 1 is empty"):
        nishan.Tagger(model).tag_all(["fine", [""]])
    with pytest.raises(nishan.NishanError, match="already holds a run"):
        nishan.train(SAMPLE / "train.conll", out=model)
    with pytest.warns(UserWarning, match="Cyrillic"):
        nishan.Tagger(model).tag("Он живёт в Москве.")


def test_training_is_saved_by_an_exception_and_resumes(tmp_path):
    def interrupt(epoch):
        if epoch["epoch"] == 2:
            raise KeyboardInterrupt

    options = {"out": tmp_path, "preset": "crf", "settings": {"training.epochs": 5, "features.capitals": False}}
    with pytest.raises(KeyboardInterrupt):
        nishan.train(SAMPLE / "train.conll", on_epoch=interrupt, **options)
    heard = []
    run = nishan.train(
        SAMPLE / "train.conll", test=SAMPLE / "test.conll", resume=True, on_epoch=heard.append, **options
    )
    assert ([epoch["epoch"] for epoch in heard], len(run.epochs)) == ([3, 4, 5], 5)
    assert run.test == run.tagger.evaluate(SAMPLE / "test.conll")


def test_other_threads_run_while_it_tags(model):
    # Few tokens come back, so nearly all of the call is the search for words.
    tagger, turns = nishan.Tagger(model, threads=1), 0
    thread = threading.Thread(target=tagger.tag, args=[" " * 20_000_000 + TEXT])
    thread.start()
    while thread.is_alive():
        turns += 1
        time.sleep(0.0001)
    # With the lock held throughout, this thread would get a turn or two on either side of the call.
    assert turns > 20


def test_an_encoder_trains_and_pickles(tmp_path):
    encoder = SAMPLE.parents[1] / "tests/fixtures/encoders/xlm-roberta"
    run = nishan.train(SAMPLE / "dev.conll", out=tmp_path, encoder=encoder, settings={"training.epochs": 2})
    assert run.epochs[1]["loss"] < run.epochs[0]["loss"]
    expected = tagged_by_command(tmp_path, [TEXT])
    sentences = pickle.loads(pickle.dumps(run.tagger)).tag(TEXT)
    assert [{**sentence, "line": 1} for sentence in json.loads(json.dumps(sentences))] == expected
