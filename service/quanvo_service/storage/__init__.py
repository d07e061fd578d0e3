"""All that knows Redis's keys and Lua."""
