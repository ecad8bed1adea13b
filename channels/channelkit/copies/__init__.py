"""The separate clones that tasks work in, and all that the hub does with git for them.

Claude can write anything into a copy, so the hub never runs git with a copy's own `.git`. It keeps a bare repository
for each project (`repository.py`), and treats a copy as mere files (`copy.py`). The user's checkout is only read.
"""
