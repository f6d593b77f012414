"""Which runs are training seeds of one recipe: those that --group or --pool says are."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

from msm_ab_tools.analysis.conditions import Condition, shared_tags
from msm_ab_tools.core.analysis_options import PoolingOptions
from msm_ab_tools.core.findings import CannotRun, Finding, finding, join_first_few, refusal
from msm_ab_tools.core.grouping import group_by
from msm_ab_tools.core.naming import (
    fill_placeholders,
    list_placeholders,
    make_natural_sort_key,
    make_tag_sort_key,
)
from msm_ab_tools.runs.identity.identity import find_trainings
from msm_ab_tools.runs.identity.key import find_differences
from msm_ab_tools.runs.identity.names import Name, PartName
from msm_ab_tools.runs.run import Run, Study
from msm_ab_tools.runs.titles import Titles


class _Pool(NamedTuple):
    name: Name
    members: list[Run]
    """In every arm, in the order of their seeds."""
    asked_as: str
    """The option that asked for it, in words."""
    tag: str | None = None


def unpooled_conditions(study: Study) -> list[Condition]:
    titles = Titles.of(study)
    return [Condition(run.label, run.name_parts, [run], titles) for run in study.runs]


def pool_seeds(study: Study, options: PoolingOptions, findings: list[Finding]) -> list[Condition]:
    """The study's conditions. Nothing is pooled except by `groups` and over the tag `pool`."""
    pools = [_pool_by_glob(study.runs, name, glob) for name, glob in options.groups.items()]
    if options.pool:
        pools += _pools_by_tag(study.runs, options.pool)
    alone = dict(zip(study.runs, unpooled_conditions(study), strict=True))
    pooled: dict[Run, Condition] = {}
    for pool in pools:
        if problem := _why_not_a_pool(pool, study.runs):
            fix = "Pool one checkpoint from each training run of a recipe, scored in the same arms."
            raise refusal("bad-option", f"cannot use {pool.asked_as}: {problem}", fix=fix)
        copies = _find_copies(pool.members, findings)
        for arm, members in group_by(pool.members, lambda run: run.arm).items():
            seeds = [run for run in members if run.name not in copies]
            recipe: Hashable = str(pool.name)
            if pool.tag:
                # Checkpoints of the same seeds come from the same training runs.
                recipe = pool.name.family, *(run.tags[pool.tag] for run in seeds)
            titles = alone[members[0]].titles
            condition = Condition(f"{pool.name}@{arm}", pool.name, seeds, titles, recipe)
            for run in members:
                if (other := pooled.setdefault(run, condition)) is not condition:
                    message = f"{run.label} is in the groups {other.name} and {pool.name}"
                    raise refusal("bad-option", message)
    return list(dict.fromkeys((alone | pooled).values()))


def pool_as_declared(
    study: Study, asked: PoolingOptions, findings: list[Finding]
) -> list[Condition]:
    """Seeds are pooled as was asked, or else as the study file's contrasts do, if they agree."""
    declared = [spec.dump_non_defaults(PoolingOptions) for spec in study.contrasts.values()]
    first, *others = [*filter(None, declared)] or [{}]
    if asked.dump_non_defaults(PoolingOptions) or any(other != first for other in others):
        return pool_seeds(study, asked, findings)
    try:
        return pool_seeds(study, PoolingOptions(**first), findings)
    except CannotRun as error:
        # A study that is still being scored has levels, though its seeds cannot be pooled yet.
        findings += (finding("unpaired", item.message, fix=item.fix) for item in error.findings)
        return unpooled_conditions(study)


def _pool_by_glob(runs: Sequence[Run], name: str, glob: str | Sequence[str]) -> _Pool:
    members = [run for run in runs if run.name_parts.matches(glob, run.record.model.adapter)]
    members.sort(key=lambda run: make_natural_sort_key(run.name))
    return _Pool(Name((PartName(name, {}),), name), members, f"the group {name}={glob}")


def _pools_by_tag(runs: Sequence[Run], tag: str) -> list[_Pool]:
    tagged = sorted(
        (run for run in runs if tag in run.tags), key=lambda r: make_tag_sort_key(r.tags[tag])
    )
    by_pattern = group_by(tagged, lambda run: run.name_parts.family)
    pools = [pool for item in by_pattern.items() for pool in _pools_of_pattern(*item, tag)]
    if not any(len({run.tags[tag] for run in pool.members}) > 1 for pool in pools):
        tags = sorted({name for run in runs for name in run.tags})
        message = (
            f"no runs differ in the tag {tag!r} alone; the tags are "
            f"{join_first_few(tags) or 'none'}"
        )
        fix = "Tag the seeds of one name, as in --adapter 'ckpt/seed{seed}', or use --group."
        raise refusal("bad-option", message, fix=fix)
    return pools


def _pools_of_pattern(pattern: str, runs: Sequence[Run], tag: str) -> Iterator[_Pool]:
    """One pool for each set of other tags, and for each way of scoring."""

    def other_tags(run: Run) -> tuple[tuple[str, object], ...]:
        return tuple(sorted(item for item in run.tags.items() if item[0] != tag))

    def way_of_scoring(run: Run) -> object:
        key = run.key
        return key.backend, key.precision, key.arguments, key.template

    left_out_of_name = {*shared_tags(runs), *list_placeholders(pattern)}
    for items, alike in group_by(runs, other_tags).items():
        tags = {name: alike[0].tags[name] for name, _ in items}
        in_name = {name: tags[name] for name in tags if name not in left_out_of_name}
        part = PartName(fill_placeholders(pattern, tags), in_name)
        groups = group_by(alike, way_of_scoring).values()
        different = find_differences([members[0].record for members in groups]).values()
        for place, members in enumerate(groups):
            settings = tuple(filter(None, (values[place] for values in different)))
            name = Name((part,), pattern, tags, settings)
            yield _Pool(name, members, f"the tag {tag} to pool {name}", tag)


def _why_not_a_pool(pool: _Pool, runs: Sequence[Run]) -> str | None:
    members, tag = pool.members, pool.tag
    seeds_in = {
        arm: [f"{tag}={run.tags[tag]}" if tag else run.name for run in in_arm]
        for arm, in_arm in group_by(members, lambda run: run.arm).items()
    }
    # Adapters may lie on different base models only if the pooled tag is the base model's.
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
        for training, progress in find_trainings(run.name_parts.family, run.tags, source):
            earlier_progress, earlier = first_of.setdefault(training, (progress, run))
            if earlier_progress != progress:
                return f"{earlier.name} and {run.name} are checkpoints of one training run"
    return None


def _find_copies(runs: Sequence[Run], findings: list[Finding]) -> set[str]:
    """The names of the seeds that repeat an earlier one, in any arm."""
    copies: set[str] = set()
    for earlier, later in combinations(runs, 2):
        is_open = earlier.arm == later.arm and later.name not in copies
        if is_open and _is_copy(earlier, later):
            copies.add(later.name)
            message = (
                f"{earlier.name} and {later.name} have equal weights or scores, "
                "and count as one seed"
            )
            fix = "Check that each training run had a seed of its own."
            findings.append(finding("weights-equal", message, fix=fix, severity="warning"))
    return copies


def _is_copy(one: Run, other: Run) -> bool:
    has_equal_weights = one.key.weights.is_known and one.key.weights == other.key.weights
    has_same_source = (one.model, one.adapter) == (other.model, other.adapter)
    are_identical = {
        result.scores.tobytes() == other.results[label].scores.tobytes()
        for label, result in one.results.items()
        # Two seeds may well write the same answers.
        if label in other.results and not result.decoding
    }
    return has_equal_weights or has_same_source or are_identical == {True}


def report_seeds(conditions: Iterable[Condition]) -> Iterator[Finding]:
    """Which runs were pooled as seeds, and which adapters stand alone."""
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
