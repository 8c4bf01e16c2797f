"""Write a program as a scorer in another language, and run what is written.

In JavaScript, Java and C, a model with ten trees or more, a tree of over 600 tests, a list of over
300, or very many constants is written as tables that a short loop reads. That scores and compiles
faster, and keeps a large model within Java's limits on a method and a class.
"""
