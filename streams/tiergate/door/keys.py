"""Which tenant a key belongs to. Nothing else in a call can choose the tenant."""

import re
from collections.abc import Collection
from hashlib import sha256
from hmac import compare_digest

from tiergate.core.errors import TiergateError
from tiergate.core.events import DEFAULT_TENANT
from tiergate.door.refusals import Refused
from tiergate.settings import ENV_PREFIX, Settings

SHORTEST_KEY = 16
HOW_TO_MAKE_ONE = "$(openssl rand -hex 24)"


class Keys:
    def __init__(self, settings: Settings) -> None:
        if not settings.serve.keys:
            variable = _variable(next(iter(settings.tenants), DEFAULT_TENANT))
            raise TiergateError(f"the door needs a key: export {variable}={HOW_TO_MAKE_ONE}")
        # By hash, so that comparing takes as long whatever the length of a key.
        self._tenants: dict[bytes, str] = {}
        for name, keys in settings.serve.keys.items():
            tenant = _tenant_named(name, settings.tenants)
            for key in map(str.strip, keys.get_secret_value().split(",")):
                if len(key) < SHORTEST_KEY or not re.fullmatch(r"[!-~]+", key):
                    raise TiergateError(
                        f"{_variable(name)}: a key needs at least {SHORTEST_KEY} characters, "
                        f"all ASCII and none a space; make one with {HOW_TO_MAKE_ONE}"
                    )
                if (other := self._tenants.setdefault(_hashed(key), tenant)) != tenant:
                    raise TiergateError(f"tenants {other} and {tenant} have the same key")

    @property
    def tenants(self) -> list[str]:
        return sorted(set(self._tenants.values()))

    def tenant_of(self, authorization: str) -> str:
        scheme, _, key = authorization.partition(" ")
        if scheme.lower() != "bearer":
            raise Refused(401, "missing_api_key", "send the key as `Authorization: Bearer KEY`")
        given = _hashed(key.strip())
        owners = [tenant for known, tenant in self._tenants.items() if compare_digest(known, given)]
        if not owners:
            raise Refused(401, "invalid_api_key", "the key is not one of this door's")
        return owners[0]

    def get_key_digests(self, authorization: str) -> list[bytes]:
        """Return the digests of the caller's tenant's keys, the one in `authorization` first."""
        own_digest = _hashed(authorization.partition(" ")[2].strip())
        tenant = self._tenants[own_digest]
        digests = (digest for digest, owner in self._tenants.items() if owner == tenant)
        return list(dict.fromkeys([own_digest, *digests]))


def _hashed(key: str) -> bytes:
    return sha256(key.encode(errors="replace")).digest()


def _variable(tenant: str) -> str:
    return f"{ENV_PREFIX}SERVE__KEYS__{tenant.upper().replace('-', '_')}"


def _tenant_named(name: str, tenants: Collection[str]) -> str:
    """A variable's name has neither case nor hyphens, so `SHOP_EU` may stand for `Shop-EU`."""
    if not tenants:
        return name
    fitting = [tenant for tenant in tenants if _variable(tenant) == _variable(name)]
    # A name from a variable is in lower case, so only another spelling can have been chosen.
    if name in fitting and name != name.lower().replace("-", "_"):
        return name
    if not fitting:
        raise TiergateError(f"{_variable(name)} names none of the tenants: {', '.join(tenants)}")
    if len(fitting) > 1:
        raise TiergateError(f"{_variable(name)} could mean {' or '.join(fitting)}; rename one")
    return fitting[0]
