"""Agents that read the votes of rules, language models and labellers."""
