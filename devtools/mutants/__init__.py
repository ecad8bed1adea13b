"""Mutation testing of the code that decides who may speak or approve, what reaches a chat, and what is on disk.

Tools that start pytest for each mutant would take a day here, so this one forks a process that has collected the tests.
"""
