"""Each source makes Captures. Sources move bytes and cut out secrets; they judge nothing."""
