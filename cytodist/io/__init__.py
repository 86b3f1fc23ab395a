"""Read samples from files and arrays, and read the tables that go with them: sheets, panels and spillover matrices.

`files` is the entry point. It chooses a reader (`fcs`, `event_table`, `json_sample` or `array`), which gives a
`ParsedSample`. `parsed_sample.complete` then reads its events, profiles each channel and decides each channel's kind.
"""
