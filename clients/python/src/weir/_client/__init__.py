"""The rules of retrying and pacing, which know no HTTP library.

`call` decides what follows each attempt. It reads answers with `headers`, and waits its turn in a `queue`, which
sends as fast as its `budget` allows. Times and durations here are whole nanoseconds, unless they are floats, which
are seconds.
"""
