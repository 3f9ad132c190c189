"""An array is said to have one owner for each byte only if it has."""

import itertools
import random

import numpy as np
import pytest
from inline import kernel, verdict, zeros

from course import cuda, device
from course.gpu.arguments import Arguments
from course.gpu.compiler import lockstep
from course.gpu.compiler.lockstep.forms import Form, Unknown, tells
from course.gpu.compiler.lockstep.ownership import Owner

ANYONE, BLOCK, THREAD = Owner


def owner(subject, grid, block, *args):
    """Of the first argument."""
    arguments = Arguments(device(), subject._names, args)
    program = subject._compile(arguments.types)
    words, groups = arguments.words(program.parameters), lockstep.compile_for(program, block)
    return groups.owners(grid, words.pattern, words.allocations)[0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("if i < a.size: a[i] += 1", THREAD),
        ("a[511 - i] = 1", THREAD),
        ("for k in range(i, a.size, cuda.gridsize(1)): a[k] = k", THREAD),
        ("for k in range(n): a[n * i + k] = k", THREAD),
        ("a[2 * i] = a[2 * i + 1]", THREAD),
        ("a[i] = a[i + 512]", THREAD),
        ("m[i // n, i % n] = 1", THREAD),
        ("row = m[i]\nrow[b[i]] = 1", THREAD),
        ("if t == 0: a[cuda.blockIdx.x] = 1", BLOCK),
        ("a[i // 32] = 1", BLOCK),
        ("a[i] = a[i ^ 4]", BLOCK),
        ("a[i] = a[i ^ 64]", ANYONE),
        ("a[i] = a[i + 1]", ANYONE),
        ("a[t] = 1", ANYONE),
        ("a[b[i]] = 1", ANYONE),
        ("a[i % 500] = 1", ANYONE),
        ("m[i - 256, 0] = 1", ANYONE),  # A negative index wraps.
        ("a[np.uint8(i)] = 1", ANYONE),
        ("a[i << 62 >> 62] = 1", ANYONE),
        ("for k in range(n + 1): a[n * i + k] = k", ANYONE),
        ("for k in range(i, a.size, 500): a[k] = k", ANYONE),
        ("k = 0\nwhile k < b[i]:\n    a[n * i + k] = k\n    k += 1", ANYONE),
        ("(a if n > t else b)[t] = 1", ANYONE),
        ("a[i] = 1\nm[i, 0] = 1", ANYONE),  # two views of one allocation
    ],
)
def test_owners(body, expected):
    a = zeros(1536)
    subject = kernel("a, m, b, n", body)
    assert owner(subject, (8, 1, 1), (64, 1, 1), a, a.reshape(512, 3), zeros(512), 3) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [("a[y, x] = 1", THREAD), ("a[x, y] += 1", THREAD), ("a[y, x] = a[x, y]", ANYONE)],
)
def test_owners_in_a_grid_that_overhangs(body, expected):
    subject = kernel("a", f"x, y = cuda.grid(2)\nif x < 40 and y < 40: {body}")
    assert owner(subject, (3, 3, 1), (16, 16, 1), zeros((40, 40))) == expected


def test_sums_tell_only_what_they_must():
    draw, told = random.Random(0), 0
    for _ in range(1500):
        unknowns = [Unknown(draw.randint(1, 3)) for _ in range(3)]
        usual = {each: draw.choice([-16, -4, -1, 1, 2, 3, 4, 8, 12, 16]) for each in unknowns}
        others = ({draw.choice(unknowns): draw.randint(1, 20)}, {}, {})
        forms = [Form(draw.choice([0, 0, 1, 7, 64]), usual | draw.choice(others)) for _ in "ab"]
        if tells(forms, unknowns[0]):
            told, seen = told + 1, {}
            for form, *given in itertools.product(forms, *(range(u.most + 1) for u in unknowns)):
                total = form.constant + np.dot([form.terms[each] for each in unknowns], given)
                assert seen.setdefault(total, given[0]) == given[0]
    assert told > 100


INDICES = [
    "p * i + q * k + r",
    "p * t + q * cuda.blockIdx.x + r * k",
    "(i + r) // p * q + k",
    "i // p * q + i % p + r * k",
    "(i ^ r) * p + (k & q)",
    "min(p * i, 40 * q) - r * k",
    "int32(p * i + r) + (q if t > r else 0)",
    "(i & -8) * p + (t >> 1) % q - r",
]
LOOPS = ["range(n)", "range(n, 0, -1)", "range(1, n, 2)", "range(t % 2, n)"]


@pytest.mark.parametrize("index", INDICES)
def test_proofs_agree_with_the_addresses(index):
    draw, found = random.Random(index), set()
    loop = draw.choice(LOOPS)
    subject = kernel("a, p, q, r, n", f"for k in {loop}: a[{index}] = 1")
    rounds, place, a = compile(loop, "", "eval"), compile(index, "", "eval"), zeros(4096)
    for _ in range(150):
        p, q, r = (draw.choice([1, 1, 2, 3, 4, 8, 16, 32, 64, 256]) for _ in range(3))
        given = {"p": p, "q": q, "r": draw.choice([0, r]), "n": draw.randint(2, 4)}
        proved, owners = owner(subject, (4, 1, 1), (8, 1, 1), a, *given.values()), {}
        found.add(proved)
        for i in range(32 * bool(proved)):
            block = type("cuda", (), {"blockIdx": type("index", (), {"x": i // 8})})
            names = given | {"i": i, "t": i % 8, "int32": int, "cuda": block}
            for k in eval(rounds, names):
                at, who = eval(place, names | {"k": k}), i if proved == THREAD else i // 8
                assert at >= 4096 or owners.setdefault(at % 4096, who) == who, given
    assert ANYONE in found


def test_a_proof_for_one_launch_is_not_used_for_another(crews):
    subject, a, b = kernel("a, b, n", "a[i] = b[i + n] + 1"), zeros(1000), zeros(1000)
    launches = [(a, b, 1), (a, a, 0), (a, a, 1), (a[1:], a, 1), (a[1:], a, 0)]
    found = [verdict(lambda args=args: subject[9, 64](*args)) for args in launches]
    assert crews and found == ["ok", "ok", "race", "ok", "race"]


def test_an_owned_array_still_has_its_unwritten_reads_found(crews):
    subject, a = kernel("a", "if i != 400: a[i] = 1\na[i] += 1"), cuda.device_array(640)
    assert verdict(lambda: subject[10, 64](a)) == "uninitialized"
    assert crews
