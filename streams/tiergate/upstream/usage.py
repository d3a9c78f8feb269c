"""Token counts: what a provider reports, and whether that accounts for the prompt."""

import re

from msgspec import Struct

from tiergate.core.ports import Json, Usage

# A larger count of tokens is no usage report, and its cost might not fit in the ledger.
MAX_REPORTED_TOKENS = 100_000_000
# A shorter prompt fits any server's context window, so its reported count is not checked.
MIN_TRUNCATED_PROMPT_TOKENS = 1_500
# A reported count below this share of the estimate means that the prompt was truncated.
MIN_REPORTED_SHARE = 0.6
BYTES_PER_TOKEN = 4

_CJK, _PUNCTUATION = r"\u3040-\u30ff\u3400-\u9fff", r"!-/:-@\[-`{-~"
# Tokenizers seldom merge across these units: two CJK characters, three digits, a run of ASCII
# punctuation, or a word.
_TOKEN_UNIT = re.compile(
    rf"[{_CJK}]{{1,2}}|\d{{1,3}}|[{_PUNCTUATION}]+|[^\s\d{_CJK}{_PUNCTUATION}]+"
)


class _InputDetails(Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


class ReportedUsage(Struct):
    """The `usage` object of either API, with the names that providers use for cached tokens."""

    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _InputDetails | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    input_tokens_details: _InputDetails | None = None
    total_tokens: int | None = None
    cached_tokens: int | None = None
    prompt_cache_hit_tokens: int | None = None
    cache_read_input_tokens: int | None = None
    cache_creation_input_tokens: int | None = None


def normalise_usage(usage: ReportedUsage | None) -> Usage | None:
    """Return the counts with cache reads and writes included in the input, or None if invalid."""
    if not usage or (usage.prompt_tokens is None and usage.input_tokens is None):
        return None
    details = usage.prompt_tokens_details or usage.input_tokens_details or _InputDetails()
    input_count = usage.prompt_tokens or usage.input_tokens or 0
    output_count = usage.completion_tokens or usage.output_tokens or 0
    read_count = _get_max_count(
        details.cached_tokens,
        usage.cached_tokens,
        usage.prompt_cache_hit_tokens,
        usage.cache_read_input_tokens,
    )
    write_count = _get_max_count(
        details.cache_write_tokens,
        details.cache_creation_input_tokens,
        usage.cache_creation_input_tokens,
    )
    # Some gateways leave cached tokens out of the input count.
    full_input_count = input_count + read_count + write_count
    is_in_total_only = usage.total_tokens == full_input_count + output_count
    if input_count >= 0 and (max(read_count, write_count) > input_count or is_in_total_only):
        input_count = full_input_count
    # xAI counts reasoning in the total alone.
    output_count = max(output_count, (usage.total_tokens or 0) - input_count)
    if min(input_count, output_count) <= 0 or input_count + output_count > MAX_REPORTED_TOKENS:
        return None
    return Usage(input_count, output_count, min(read_count, input_count - write_count), write_count)


def _get_max_count(*counts: int | None) -> int:
    return max(0, *(count or 0 for count in counts))


def is_prompt_truncated(messages: list[Json], request_bytes: int, input_tokens: int) -> bool:
    """Return whether `input_tokens` is too low for the provider to have read all of `messages`.

    The estimate leaves out tool definitions and reasoning, which a server may not count.
    """

    def exceeds_reported(estimate: float) -> bool:
        return estimate > max(MIN_TRUNCATED_PROMPT_TOKENS, input_tokens / MIN_REPORTED_SHARE)

    # An ordinary call ends here, with no scan of its text.
    if not exceeds_reported(request_bytes / BYTES_PER_TOKEN):
        return False
    text = "\n".join(turn["content"] for turn in messages if isinstance(turn.get("content"), str))
    return exceeds_reported(estimate_token_count(text))


def estimate_token_count(text: str) -> int:
    """Return a low estimate of the number of tokens in `text`, for any script."""
    return min(len(_TOKEN_UNIT.findall(text)), len(text.encode()) // BYTES_PER_TOKEN)
