import pytest

from fastml.bench import machine
from fastml.bench.cases import curve_cases, table_cases, with_budget
from fastml.ladders.registry import Ladder, Peer, Size, Version

LADDER = Ladder(
    name="toy",
    title="",
    make=tuple,
    expect=tuple,
    check=print,
    sizes=(Size("s", "quick", {}), Size("m", "default", {}), Size("l", "full", {}, target=2)),
    versions=(
        Version("slow", "naive", "quick"),
        Version("arrays", "numpy", "default"),
        Version("step", "step"),
        Version("shipped", "shipped"),
    ),
    peers=(Peer("other", "other", print),),
    sweep=({"rows": 1}, {"rows": 4000}),
)


def names(cases, size):
    return [case.name for case in cases if case.size.name == size]


def test_a_version_runs_only_where_it_can_finish():
    cases = list(table_cases(LADDER, "full", peers=True))
    assert names(cases, "s") == ["slow", "arrays", "step", "shipped", "other"]
    assert names(cases, "m") == ["arrays", "step", "shipped", "other"]
    assert names(cases, "l") == ["shipped", "other"]
    assert names(table_cases(LADDER, "full", peers=False, all_versions=True), "l") == ["step", "shipped"]
    assert {case.size.name for case in table_cases(LADDER, "quick", peers=True)} == {"s"}


@pytest.mark.parametrize(("peers", "target"), [(True, 2), (False, None)])
def test_a_target_needs_the_peers(peers, target):
    assert list(table_cases(LADDER, "full", peers=peers))[-1].size.target == target


def test_curves_cover_the_sweep_and_the_thread_counts():
    cases = list(curve_cases(LADDER, 6))
    assert names(cases, "rows=4,000") == ["arrays", "shipped"]
    assert sorted({case.threads for case in cases if case.kind == "threads"}) == [1, 2, 4, 6]


def test_many_cases_get_less_time_each():
    cases = list(table_cases(LADDER, "quick", peers=False))
    assert with_budget(cases * 100)[0].seconds < with_budget(cases)[0].seconds
    assert {case.seconds for case in with_budget(cases, 2.0)} == {2.0}


@pytest.mark.parametrize(
    ("features", "kernel"),
    [
        ("avx2 fma avx512f avx512bw avx512dq avx512vl", "SkylakeX"),
        ("avx2 fma avx512f", "Haswell"),
        ("neon", "as found"),
    ],
)
def test_fair_settings_follow_the_cpu(monkeypatch, features, kernel):
    found = {"avx512vl": False} | dict.fromkeys(features.split(), True)
    monkeypatch.setattr(machine.binding, "get_host_cpu_features", lambda: found)
    given = {"OPENBLAS_CORETYPE": "as found", "OPENBLAS_L2_SIZE": "1", "HOME": "here"}
    assert machine.fair_environment(given) == {"OPENBLAS_CORETYPE": kernel, "HOME": "here"}


def test_avx2_settings_take_away_only_what_is_wider(monkeypatch):
    features = machine.binding.targets.FeatureMap(avx2=True, avx512f=False)
    monkeypatch.setattr(machine.binding, "get_host_cpu_features", lambda: features)
    assert machine.avx2_environment({"HOME": "here"}) == {"HOME": "here"}
    features["avx512f"] = True
    limited = machine.avx2_environment({"OPENBLAS_CORETYPE": "SkylakeX"})
    assert (limited["NUMBA_CPU_FEATURES"], limited["OPENBLAS_CORETYPE"]) == ("+avx2,-avx512f", "Haswell")


def test_a_narrowed_kernel_is_flagged(monkeypatch):
    pool = {"user_api": "blas", "internal_api": "openblas", "version": "1", "filepath": "numpy.libs/x.so"}
    pools = [pool | {"architecture": kernel} for kernel in ("Haswell", "SkylakeX")]
    monkeypatch.setattr(machine, "threadpool_info", lambda: pools)
    monkeypatch.setattr(machine, "widest_kernels", lambda: ("SkylakeX",))
    assert ["NARROWED" in str(blas) for blas in machine.loaded_blas()] == [True, False]
