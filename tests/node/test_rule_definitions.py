"""A rule's one definition is whole, and the engine obeys it."""

import importlib
import inspect
import pkgutil

import pytest

from cpuaudit import rules
from cpuaudit.model.facts import SEVERITIES
from cpuaudit.rules import RULES
from cpuaudit.rules.engine import run_rules
from cpuaudit.rules.rule import ChangeRule, Rule
from tests.support.hosts import STATE, healthy


@pytest.mark.parametrize("rule", RULES.values(), ids=RULES)
def test_a_rule_has_text_needs_and_a_check(rule):
    assert all(text.strip() for text in (rule.name, rule.title, rule.meaning, rule.why, rule.confirm, rule.remedy))
    assert rule.severity in SEVERITIES
    assert isinstance(rule, ChangeRule) or rule.needs
    assert inspect.isgeneratorfunction(rule.check)


def test_every_rule_that_is_defined_is_registered_under_a_name_of_its_own():
    modules = [importlib.import_module(each.name) for each in pkgutil.iter_modules(rules.__path__, "cpuaudit.rules.")]
    defined = {id(each) for module in modules for each in vars(module).values() if isinstance(each, (Rule, ChangeRule))}
    assert defined == set(map(id, RULES.values()))


def test_a_rule_is_skipped_for_the_first_need_that_is_not_met(build):
    node = build(healthy(files={STATE: None}))
    of_a_host = (rule for rule in RULES.values() if not isinstance(rule, ChangeRule))
    unmet = {rule.name: [why for need in rule.needs if (why := need.why_missing(node))] for rule in of_a_host}
    skipped = {rule: run.reason for rule, run in run_rules(node).runs.items() if run.outcome == "skipped"}
    assert skipped == {name: reasons[0] for name, reasons in unmet.items() if reasons}
    assert "state-checksum" in skipped and "workload-on-platform" not in skipped


def test_an_input_has_one_name_and_a_name_one_input():
    declared = {each for rule in rules.HOST_RULES for each in rule.inputs}
    assert len({each.name for each in declared}) == len(declared)
