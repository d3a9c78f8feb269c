"""What one worker learns reaches the others, and outlives a restart."""

from tests.harness import eventually

QUESTION = "what is your return policy"


def test_answers_holds_and_their_ends_cross_workers_and_restarts(pipeline):
    front = pipeline.spawn("run", "--only", "normalise")
    pipeline.start_worker("--only", "embed,lookup,dispatch")
    front.wait_for("ready")

    def answered_at_once(text, **fields):
        reply = pipeline.ask(text, **fields)
        return pipeline.outcome(reply["id"])["path"] == ["rules", "exact"]

    def source(text, **fields):
        return pipeline.ask(text, **fields)["source"]

    assert [source(QUESTION), source("保修多久")] == ["small", "small"]
    eventually(lambda: answered_at_once(QUESTION))
    assert source("you people are a disgrace, so rude to me", conversation_id="c") == "human"
    eventually(lambda: source("hi", conversation_id="c") == "human")

    assert front.stop() == 0
    pipeline.start_worker("--only", "normalise")
    assert answered_at_once(QUESTION)
    assert source("hi", conversation_id="c") == "human"

    assert pipeline.command("release", "c").returncode == 0
    eventually(lambda: source("hi", conversation_id="c") == "faq")
    assert pipeline.command("invalidate", "--intent", "return_policy").returncode == 0
    eventually(lambda: source(QUESTION) == "small")
    assert source("保修多久") == "exact_cache"
    assert pipeline.command("invalidate", "--tenant", "default").returncode == 0
    eventually(lambda: source("保修多久") == "small")


def test_a_changed_prompt_and_a_new_classifier_answer_afresh_and_lose_nothing(pipeline):
    old = pipeline.start_worker()
    assert pipeline.ask(QUESTION)["source"] == "small"
    pack = pipeline.folder / "pack/pack.toml"
    pack.write_text(pack.read_text().replace("warm, plain", "formal"))
    assert pipeline.command("train", "--out", "next.safetensors").returncode == 0

    new, ids = pipeline.spawn("run", classifier="next.safetensors"), []
    eventually(lambda: ids.append(pipeline.send("i lost my login")) or "ready" in new.output())
    assert old.stop() == 0
    assert {reply["intent"] for reply in pipeline.replies(ids)} == {"reset_password"}
    assert pipeline.ask(QUESTION)["source"] == "small"
    assert "formal" in pipeline.small.received[-1]["messages"][0]["content"]
