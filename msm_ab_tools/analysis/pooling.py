"""Pools runs as the training seeds of one recipe, as --group or --pool asks."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from msm_ab_tools.analysis.conditions import Condition, find_shared_tags
from msm_ab_tools.core.analysis_options import PoolingOptions
from msm_ab_tools.core.findings import CannotRun, Finding, finding, join_first_few, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import (
    fill_placeholders,
    list_placeholders,
    make_natural_sort_key,
    make_tag_sort_key,
)
from msm_ab_tools.runs.identity.identity import infer_training_run_and_step
from msm_ab_tools.runs.identity.key import find_differing_settings
from msm_ab_tools.runs.identity.names import ModelOrAdapterName, RunName
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.titles import DisplayTitles


class _SeedPool(NamedTuple):
    name: RunName
    members: list[Run]
    """The pooled runs of all arms, sorted by seed."""
    asked_as: str
    """The --group or --pool option that asked for this pool, in words, for error messages."""
    tag: str | None = None


def make_one_condition_per_run(study: Study) -> list[Condition]:
    titles = DisplayTitles.from_study(study)
    return [Condition(run.label, run.name_parts, [run], titles) for run in study.runs]


def pool_seeds(study: Study, options: PoolingOptions, findings: list[Finding]) -> list[Condition]:
    """Returns one condition for each pool of seeds in each arm, and one for each other run.

    Only the options `groups` and `pool` cause pooling.
    """
    pools = [_make_pool_from_glob(study.runs, name, glob) for name, glob in options.groups.items()]
    if options.pool:
        pools += _make_pools_over_tag(study.runs, options.pool)
    alone = dict(zip(study.runs, make_one_condition_per_run(study), strict=True))
    pooled: dict[Run, Condition] = {}
    for pool in pools:
        if problem := _explain_why_pool_is_invalid(pool, study.runs):
            fix = "Pool one checkpoint from each training run of a recipe, scored in the same arms."
            raise refusal("bad-option", f"cannot use {pool.asked_as}: {problem}", fix=fix)
        copies = _find_duplicate_seeds(pool.members, findings)
        for arm, members in group_by(pool.members, lambda run: run.arm).items():
            seeds = [run for run in members if run.name not in copies]
            recipe: Hashable = str(pool.name)
            if pool.tag:
                # The key leaves out the training step, so that two checkpoints of the same training
                # runs are paired seed by seed.
                recipe = pool.name.family, *(run.tags[pool.tag] for run in seeds)
            titles = alone[members[0]].titles
            condition = Condition(f"{pool.name}@{arm}", pool.name, seeds, titles, recipe)
            for run in members:
                if (other := pooled.setdefault(run, condition)) is not condition:
                    message = f"{run.label} is in the groups {other.name} and {pool.name}"
                    raise refusal("bad-option", message)
    return list(dict.fromkeys((alone | pooled).values()))


def pool_seeds_as_asked_or_declared(
    study: Study, given_options: PoolingOptions, findings: list[Finding]
) -> list[Condition]:
    """Pools seeds as the caller's options say.

    Without such options, it pools them as the study file's contrasts do, provided that those agree.
    """
    declared = [spec.dump_non_defaults(PoolingOptions) for spec in study.contrasts.values()]
    first, *others = [*filter(None, declared)] or [{}]
    if given_options.dump_non_defaults(PoolingOptions) or any(other != first for other in others):
        return pool_seeds(study, given_options, findings)
    try:
        return pool_seeds(study, PoolingOptions(**first), findings)
    except CannotRun as error:
        # The seeds of a partly scored study may not be poolable yet. Each run's own level is then
        # reported, with a warning.
        findings += (finding("unpaired", item.message, fix=item.fix) for item in error.findings)
        return make_one_condition_per_run(study)


def _make_pool_from_glob(runs: Sequence[Run], name: str, glob: str | Sequence[str]) -> _SeedPool:
    members = [run for run in runs if run.name_parts.matches(glob, run.record.model.adapter)]
    members.sort(key=lambda run: make_natural_sort_key(run.name))
    return _SeedPool(
        RunName((ModelOrAdapterName(name, {}),), name), members, f"the group {name}={glob}"
    )


def _make_pools_over_tag(runs: Sequence[Run], tag: str) -> list[_SeedPool]:
    tagged = sorted(
        (run for run in runs if tag in run.tags), key=lambda r: make_tag_sort_key(r.tags[tag])
    )
    by_pattern = group_by(tagged, lambda run: run.name_parts.family)
    pools = [
        pool for item in by_pattern.items() for pool in _make_pools_for_name_pattern(*item, tag)
    ]
    if not any(len({run.tags[tag] for run in pool.members}) > 1 for pool in pools):
        tags = sorted({name for run in runs for name in run.tags})
        message = (
            f"no runs differ in the tag {tag!r} alone; the tags are "
            f"{join_first_few(tags) or 'none'}"
        )
        fix = "Tag the seeds of one name, as in --adapter 'ckpt/seed{seed}', or use --group."
        raise refusal("bad-option", message, fix=fix)
    return pools


def _make_pools_for_name_pattern(
    pattern: str, runs: Sequence[Run], tag: str
) -> Iterator[_SeedPool]:
    """Yields a separate pool for each combination of the other tags and of scoring settings,
    such as the precision.
    """

    def list_unpooled_tags(run: Run) -> tuple[tuple[str, object], ...]:
        return tuple(sorted(item for item in run.tags.items() if item[0] != tag))

    def get_scoring_settings(run: Run) -> object:
        key = run.key
        return key.backend, key.precision, key.arguments, key.template

    left_out_of_name = {*find_shared_tags(runs), *list_placeholders(pattern)}
    for items, alike in group_by(runs, list_unpooled_tags).items():
        tags = {name: alike[0].tags[name] for name, _ in items}
        in_name = {name: tags[name] for name in tags if name not in left_out_of_name}
        part = ModelOrAdapterName(fill_placeholders(pattern, tags), in_name)
        groups = group_by(alike, get_scoring_settings).values()
        different = find_differing_settings([members[0].record for members in groups]).values()
        for place, members in enumerate(groups):
            settings = tuple(filter(None, (values[place] for values in different)))
            name = RunName((part,), pattern, tags, settings)
            yield _SeedPool(name, members, f"the tag {tag} to pool {name}", tag)


def _explain_why_pool_is_invalid(pool: _SeedPool, runs: Sequence[Run]) -> str | None:
    members, tag = pool.members, pool.tag
    seeds_in = {
        arm: [f"{tag}={run.tags[tag]}" if tag else run.name for run in in_arm]
        for arm, in_arm in group_by(members, lambda run: run.arm).items()
    }
    # Pooled adapters must share one base model, unless the tag that is pooled, such as `seed`, is a
    # tag of their base models.
    bases = {run.adapter and (tag in run.record.model.tags or run.model) for run in members}
    if not members:
        return f"it matches none of {join_first_few(sorted({run.name for run in runs}), 20)}"
    if any(run.name == str(pool.name) and run not in members for run in runs):
        return "another run has that name"
    if len(bases) > 1:
        return "it mixes base models, or adapters with a base model"
    if any(len(set(seeds)) < len(seeds) for seeds in seeds_in.values()):
        return "one of its seeds was scored twice in one arm"
    if len(set(map(frozenset, seeds_in.values()))) > 1:
        arms = [f"{arm} has {', '.join(seeds)}" for arm, seeds in seeds_in.items()]
        return f"its arms have different seeds ({'; '.join(arms)})"
    first_of: dict[Hashable, tuple[Hashable, Run]] = {}
    for run in members:
        source = run.record.model.adapter or run.record.model.source
        for training, progress in infer_training_run_and_step(
            run.name_parts.family, run.tags, source
        ):
            earlier_progress, earlier = first_of.setdefault(training, (progress, run))
            if earlier_progress != progress:
                return f"{earlier.name} and {run.name} are checkpoints of one training run"
    return None


def _find_duplicate_seeds(runs: Sequence[Run], findings: list[Finding]) -> set[str]:
    """Returns the names of the seeds that have the same weights or scores as an earlier seed,
    and warns of each.
    """
    copies: set[str] = set()
    for earlier, later in combinations(runs, 2):
        is_open = earlier.arm == later.arm and later.name not in copies
        if is_open and _is_duplicate_seed(earlier, later):
            copies.add(later.name)
            message = (
                f"{earlier.name} and {later.name} have equal weights or scores, "
                "and count as one seed"
            )
            fix = "Check that each training run had a seed of its own."
            findings.append(finding("weights-equal", message, fix=fix, severity="warning"))
    return copies


def _is_duplicate_seed(one: Run, other: Run) -> bool:
    has_equal_weights = one.key.weights.is_known and one.key.weights == other.key.weights
    has_same_source = (one.model, one.adapter) == (other.model, other.adapter)
    are_identical = {
        result.scores.tobytes() == other.results[label].scores.tobytes()
        for label, result in one.results.items()
        # Only scores can reveal a copy, since different seeds may well write identical answers.
        if label in other.results and not result.decoding
    }
    return has_equal_weights or has_same_source or are_identical == {True}


def describe_seed_pooling(conditions: Iterable[Condition]) -> Iterator[Finding]:
    """Yields findings that say which runs were pooled as seeds, and which adapters have only
    one seed.
    """
    alone = set()
    for condition in conditions:
        runs = condition.runs
        if condition.is_pooled:
            message = (
                f"{condition.name} pools {join_first_few([run.name for run in runs], 20)} as seeds"
            )
            notice = finding("group-members", message)
            if not condition.is_adapter and len({run.name_parts.family for run in runs}) > 1:
                fix = "They are whole models, not adapters: check that one recipe made them all."
                notice = replace(notice, fix=fix, severity="warning")
            yield notice
        elif condition.is_adapter:
            alone.add(condition.name)
    if alone:
        names = join_first_few(sorted(alone, key=make_natural_sort_key))
        message = f"seed variance is not included for {names}: each is one adapter"
        yield finding("seeds-not-included", message)
