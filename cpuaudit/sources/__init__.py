"""Each source makes Captures. Sources move bytes and cut out secrets; they judge nothing.

evidence.py lists what to read. host/, archive/, paste/ and api/ read it, with the help of the other modules here.
"""
