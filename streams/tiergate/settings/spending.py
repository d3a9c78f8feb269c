"""The [budget], [ladder] and [confidence] tables: when the large model is asked."""

from typing import Annotated, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from tiergate.settings.kinds import DAY_SECONDS, Fraction, ImportPath
from tiergate.settings.toml_files import Section

# The upper limits keep the ledger's whole numbers inside 64 bits.
Burst = Annotated[int, Field(ge=1, le=10**9)]
Count = Annotated[int, Field(ge=0, le=10**12)]
Money = Annotated[float, Field(ge=0, le=10**12)]


class EscalationLane(Section):
    rate: Fraction = Field(0.05, description="Grants earned by each request.")
    burst: Burst = Field(50, description="The most that the lane holds.")


class RoutedLane(Section):
    rate: Fraction = Field(0.10, description="Grants earned by each request.")
    burst: Burst = Field(100, description="The most that the lane holds.")
    hourly_allowance: Count = Field(30, description="Grants an hour, for quiet days.")
    reserve: Annotated[float, Field(ge=0, lt=1)] = Field(
        0.2, description="The share of the burst that unknown messages cannot take."
    )


class OfflineLane(Section):
    daily: Count = Field(200, description="Grants a UTC day, for replay, shadow and learn.")


class Allowance(Section):
    burst: Burst = Field(description="The most at once.")
    hourly: Count = Field(description="How many come back in an hour.")


class CustomerLimits(Section):
    """For one customer, or one conversation of a guest."""

    messages: Allowance = Field(
        Allowance(burst=40, hourly=1200),
        description="That earn credit, and that are passed to a person who has the conversation.",
    )
    model_calls: Allowance = Field(
        Allowance(burst=200, hourly=2400), description="To any model. Past it, templates answer."
    )
    premium_calls: Allowance = Field(
        Allowance(burst=20, hourly=60), description="Past it, half of a lane is left to others."
    )
    tickets: Allowance = Field(
        Allowance(burst=5, hourly=10), description="For sensitive messages; as many for faults."
    )

    @model_validator(mode="before")
    @classmethod
    def _keeps_the_other_default(cls, written: object) -> object:
        """An allowance may give its `burst` or its `hourly` alone."""
        if not isinstance(written, dict):
            return written
        return written | {
            name: field.default.model_dump() | written[name]
            for name, field in cls.model_fields.items()
            if isinstance(written.get(name), dict)
        }


class OwnRate(Section):
    rate: Fraction | None = Field(None, description="At most the lane's, which is the default.")


class TenantBudget(Section):
    escalation: OwnRate = OwnRate()
    routed: OwnRate = OwnRate()
    money_per_day: Money | None = Field(None, description="On this tenant's premium calls.")
    money_per_month: Money | None = Field(None, description="On this tenant's premium calls.")
    bill_per_day: Money | None = Field(None, description="On this tenant's calls to any model.")
    bill_per_month: Money | None = Field(None, description="On this tenant's calls to any model.")


class Budget(Section):
    revision: PositiveInt = Field(
        1, le=10**15, description="Raise it with a change that no running worker has seen made."
    )
    escalation: EscalationLane = EscalationLane()
    routed: RoutedLane = RoutedLane()
    offline: OfflineLane = OfflineLane()
    calls_per_minute: Count | None = Field(None, description="A ceiling over all lanes.")
    money_per_day: Money | None = Field(None, description="On the large model, by UTC days.")
    money_per_month: Money | None = Field(None, description="On the large model, by UTC months.")
    bill_per_day: Money | None = Field(None, description="On all models, by UTC days.")
    bill_per_month: Money | None = Field(None, description="On all models, by UTC months.")
    customer: CustomerLimits = CustomerLimits()
    memory_seconds: PositiveInt = Field(
        300, le=DAY_SECONDS, description="An older request gets no grant."
    )


class LadderLimits(Section):
    deadline_seconds: PositiveFloat = Field(30, le=45, description="For one request, in all.")
    small_seconds: PositiveFloat = Field(10, description="For each of the small model's rounds.")
    queue_seconds: PositiveFloat = Field(30, description="A longer wait for a place degrades.")
    grant_seconds: PositiveFloat = Field(
        2, description="How long the ledger, and then the audit log, may be silent."
    )
    max_rounds: PositiveInt = Field(
        20, description="Calls to one model in one step. The last is offered no tools."
    )
    sign_in_attempts: PositiveInt = Field(5, description="That may fail in one conversation.")
    hold_seconds: PositiveFloat = Field(
        3600, le=7 * DAY_SECONDS, description="After a sensitive handoff."
    )
    consent_seconds: PositiveFloat = Field(
        120, description="A message that has waited longer runs no write: the customer is asked."
    )
    replay_share: Fraction = Field(0.05, description="Of degraded answers, kept for replay.")

    @model_validator(mode="after")
    def _leaves_time(self) -> Self:
        if self.small_seconds >= self.deadline_seconds:
            raise ValueError("small_seconds must be less than deadline_seconds")
        return self


class Confidence(Section):
    signals: list[Literal["logprobs", "rules", "judge"]] = Field(
        ["logprobs", "rules"], description="What decides that an answer is good."
    )
    function: ImportPath | None = Field(None, description="One more signal, of your own.")
    combine: Literal["all", "any"] = Field("all", description="How many signals must be sure.")
    min_probability: Fraction = Field(0.6, description="Geometric mean over the answer's tokens.")
