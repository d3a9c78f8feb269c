"""Finds every `re` pattern of the package, and those that are not linear in their input.

`python -m tests.regex_audit` prints one line for each fault. It needs a process of its own, since
it records patterns while the package is imported. RE2 patterns are linear by construction.
"""

import ast
import importlib
import re
import signal
import sys
import time
from collections import defaultdict
from functools import partial
from pathlib import Path
from re import _constants as opcodes
from re import _parser

PACKAGE_DIRECTORY = Path(__file__).parents[1] / "streams" / "tiergate"
SEARCHING_FUNCTIONS = {"search", "findall", "finditer", "sub", "subn", "split"}
ANCHORED_FUNCTIONS = {"match", "fullmatch"}

# The only way to fail. Most linear patterns take under 1 µs of CPU a character, and a quadratic
# one exceeds any such limit once its input is long enough.
MAX_SECONDS_PER_CHARACTER = 100e-6
MIN_LIMIT_SECONDS = 1
# Below this times the squared length, an input is too fast for quadratic work.
MIN_QUADRATIC_SECONDS = 1e-11
# Each stage has an input length, and the number of the slowest inputs that it measures again.
STAGES = [(500, None), (3_000, 8), (20_000, 2), (120_000, 1), (1_000_000, 1)]
SAMPLE_CHARACTERS = " a1\n-.,A_/\"'\\<>[]()@:#*é中，\t\x00"
REPEATS = opcodes.MAX_REPEAT, opcodes.MIN_REPEAT, opcodes.POSSESSIVE_REPEAT


def find_call_sites():
    """Yield the path, the call node and the syntax tree of each use of `re` with a pattern."""
    functions = {"compile", *SEARCHING_FUNCTIONS, *ANCHORED_FUNCTIONS}
    for path in sorted(PACKAGE_DIRECTORY.rglob("*.py")):
        source = path.read_text()
        assert not re.search(r"^\s*(?:from re import|import re as|import regex)", source, re.M), (
            path
        )
        tree = ast.parse(source if re.search(r"\bimport re\b", source) else "")
        for node in ast.walk(tree):
            for child in ast.iter_child_nodes(node):
                child.parent = node
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), name)) if name in functions:
                    yield path, node, tree


def import_module(path):
    parts = path.relative_to(PACKAGE_DIRECTORY.parent).with_suffix("").parts
    return importlib.import_module(".".join(parts).removesuffix(".__init__"))


def record_patterns(paths):
    """Return the patterns compiled at each path and line, on import and in a conversation."""
    recorded, compile_pattern = defaultdict(set), re._compile

    def compile_and_record(*arguments):
        pattern, caller = compile_pattern(*arguments), sys._getframe(2)
        recorded[Path(caller.f_code.co_filename).resolve(), caller.f_lineno].add(pattern)
        return pattern

    re._compile = compile_and_record
    for path in paths:
        import_module(path)
    run_conversation()
    re._compile = compile_pattern
    return recorded


def run_conversation():
    """Reaches the patterns that are assembled from a function's arguments."""
    from tests.engine.chat import CANCEL, Chat
    from tests.engine.rig import Rig, says
    from tiergate.ladder.claim_wordings import compile_claims

    compile_claims()
    chat = Chat(Rig())
    for reply in ("no", "yes"):
        chat.say(CANCEL)
        chat.rig.scripts["small"].extend([says("I have cancelled it.")] * (reply == "yes"))
        chat.say(reply)


class LocalNames(dict):
    """Evaluates a function's assignments on demand. Any other name is a literal word."""

    def __init__(self, node, namespace):
        while not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Module):
            node = node.parent
        self.scope, self.namespace = node, namespace

    def evaluate(self, node):
        return eval(ast.unparse(node), self.namespace, self)

    def __missing__(self, name):
        for node in ast.walk(self.scope):
            match node:
                case ast.Assign([ast.Name(target)], value) if target == name:
                    self[name] = "word"
                    if "re.escape(" in ast.unparse(value) or isinstance(value, ast.JoinedStr):
                        self[name] = self.evaluate(value)
                    return self[name]
        return self.namespace.get(name, "word")


def evaluate_pattern(path, call):
    """For a call that did not run. Returns None if its pattern is wholly a run-time value."""
    names = LocalNames(call, vars(import_module(path)))
    flag_nodes = [node for node in (*call.args[1:], *call.keywords) if "re." in ast.unparse(node)]
    if "re.escape(" in ast.unparse(call.args[0]) and not isinstance(call.args[0], ast.JoinedStr):
        return re.compile("word")
    try:
        source = names.evaluate(call.args[0])
        flags = sum(names.evaluate(getattr(node, "value", node)) if isinstance(node, ast.keyword)
                    else names.evaluate(node) for node in flag_nodes)  # fmt: skip
    except AttributeError, TypeError:
        return None
    return None if source == "word" else re.compile(source, flags)


def find_method(call, tree):
    """Return the costliest method with which the module uses the pattern."""
    methods = {call.func.attr}
    if isinstance(call.parent, ast.Attribute):
        methods = {call.parent.attr}
    elif call.func.attr == "compile" and isinstance(call.parent, ast.Assign):
        name = ast.unparse(call.parent.targets[0])
        uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == name]
        methods = {
            getattr(use.parent, "attr", "search") for use in uses if use.parent != call.parent
        }
        methods -= {"pattern"}
        methods |= set() if name.startswith("_") else {"search"}
    if methods and methods <= ANCHORED_FUNCTIONS:
        return min(methods)
    return "findall"


def build_sample(nodes, prefix, units, choice=0):
    """Return a text that `nodes` match, and add each repeat's prefix and units to `units`.

    `choice` is the index of the character that stands for a character class.
    """
    text = ""
    for opcode, argument in nodes:
        descend = partial(build_sample, prefix=prefix + text, units=units, choice=choice)
        if opcode in REPEATS:
            minimum, maximum, body = argument
            unit = descend(body)
            if maximum > 3:
                units.update((prefix + text, variant) for variant in [unit, *list_variants(body)])
            text += unit * minimum
        elif opcode is opcodes.BRANCH:
            samples = [descend(branch) for branch in argument[1]]
            text += samples[0]
        elif opcode is opcodes.SUBPATTERN:
            text += descend(argument[3])
        elif opcode is opcodes.ATOMIC_GROUP:
            text += descend(argument)
        elif opcode in (opcodes.ASSERT, opcodes.ASSERT_NOT):
            sample = descend(argument[1])
            text += sample if opcode is opcodes.ASSERT and argument[0] < 0 and not text else ""
        elif opcode is opcodes.GROUPREF_EXISTS:
            text += descend(argument[1])
        elif opcode is opcodes.LITERAL:
            text += chr(argument)
        elif opcode in (opcodes.IN, opcodes.ANY, opcodes.NOT_LITERAL):
            characters = list_characters(opcode, argument)
            text += characters[choice % len(characters)]
    return text


def list_variants(body):
    """Other units that a repeat's body matches: each alternative, or each kind of character."""
    variants = []
    for opcode, argument in body:
        if opcode is opcodes.BRANCH:
            variants += [build_sample(branch, "", set()) for branch in argument[1]]
        elif opcode is opcodes.SUBPATTERN:
            variants += list_variants(argument[3])
        elif opcode in (opcodes.IN, opcodes.ANY, opcodes.NOT_LITERAL):
            variants += list_characters(opcode, argument)[:4]
    return variants


_character_cache = {}


def list_characters(opcode, argument):
    if (key := repr((opcode, argument))) not in _character_cache:
        items = argument if opcode is opcodes.IN else ()
        named = [value if kind is opcodes.LITERAL else value[0]
                 for kind, value in items if kind in (opcodes.LITERAL, opcodes.RANGE)]  # fmt: skip
        state = _parser.State()
        state.flags = re.UNICODE
        pattern = re._compiler.compile(_parser.SubPattern(state, [(opcode, argument)]))
        candidates = dict.fromkeys([*SAMPLE_CHARACTERS, *map(chr, named)])
        _character_cache[key] = list(filter(pattern.match, candidates)) or ["a"]
    return _character_cache[key]


def build_inputs(pattern):
    """Return (prefix, unit) pairs. A pattern with no long repeat gets none: it is linear."""
    units = set()
    nodes = _parser.parse(pattern.pattern, pattern.flags)
    for choice in range(2):
        build_sample(nodes, "", units, choice)
    inputs = {(prefix, unit) for prefix, unit in units if unit}
    inputs |= {("", prefix + unit) for prefix, unit in inputs}
    return sorted(inputs | {("", unit) for _, unit in units if unit})


def raise_timeout(*_):
    raise TimeoutError


def measure_cpu_seconds(function, text, limit_seconds):
    """Return infinity if the call is interrupted at `limit_seconds` of this process's CPU time."""
    signal.signal(signal.SIGVTALRM, raise_timeout)
    start = time.thread_time()
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, limit_seconds)
        function(text)
    except TimeoutError:
        return float("inf")
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return time.thread_time() - start


def find_slow_input(pattern, method="findall"):
    """Return the prefix and the repeated unit of an input that takes superlinear time, if any."""
    function, encode = getattr(pattern, method), str
    if isinstance(pattern.pattern, bytes):
        encode = partial(str.encode, errors="replace")
    # Each input that is still suspect, and its seconds a character at the previous stage.
    suspects = dict.fromkeys(build_inputs(pattern), 0)
    for length, count in STAGES:
        limit_seconds = max(MIN_LIMIT_SECONDS, length * MAX_SECONDS_PER_CHARACTER)
        previous, suspects = suspects, {}
        for prefix, unit in sorted(previous, key=previous.get, reverse=True)[:count]:
            text = encode(prefix + unit * (length // len(unit)) + "\x01\n\x01!")
            seconds = measure_cpu_seconds(function, text, limit_seconds)
            if seconds > limit_seconds:
                return prefix, unit
            is_flat = length >= 20_000 and seconds / length < 1.5 * previous[prefix, unit]
            if seconds > MIN_QUADRATIC_SECONDS * length**2 and not is_flat:
                suspects[prefix, unit] = seconds / length
    return None


def main():
    sites = list(find_call_sites())
    recorded, pattern_count = record_patterns({path for path, _, _ in sites}), 0
    for path, call, tree in sites:
        location = f"{path.relative_to(PACKAGE_DIRECTORY)}:{call.lineno}"
        for pattern in recorded[path.resolve(), call.lineno] or [evaluate_pattern(path, call)]:
            pattern_count += 1
            if pattern is None:
                print(f"{location}: unknown pattern; use RE2, or reach it in run_conversation")
            elif slow := find_slow_input(pattern, find_method(call, tree)):
                print(f"{location}: superlinear on {slow[0]!r} + {slow[1]!r} * n", flush=True)
                break
    print(f"{pattern_count} patterns")


if __name__ == "__main__":
    main()
