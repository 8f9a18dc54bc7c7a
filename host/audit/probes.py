"""The macro of hls_templates/audit/probes that stands for a pragma on a variable."""

from convloom.host.audit.pragmas import Pragma

_FAST_STORAGE = ("lutram", "srl")
_FAST_READ_CYCLES = 1
_BLOCK_READ_CYCLES = 2


def macro(name: str, *arguments: object) -> str:
    texts = (str(value).lower() if isinstance(value, bool) else str(value) for value in arguments)
    return f" AUDIT_{name}({', '.join(texts)}) " if arguments else f" AUDIT_{name} "


def number(pragma: Pragma, option: str, default: int) -> str:
    """In brackets, since the commas of a template would split a macro's argument."""
    return f"({pragma.options.get(option) or default})"


def variable_probe(pragma: Pragma, site: int) -> str:
    options = pragma.options
    if not options.get("variable") or "off" in options:
        return ""
    variable = f"({options['variable']})"
    match pragma.name:
        case "array_partition" | "array_reshape":
            shape = options.get("type", "complete"), number(pragma, "factor", 1), number(pragma, "dim", 1)
            return macro("SPLIT", variable, site, pragma.name == "array_reshape", *shape)
        case "bind_storage":
            cycles = _FAST_READ_CYCLES if options.get("impl") in _FAST_STORAGE else _BLOCK_READ_CYCLES
            return macro("STORAGE", variable, site, number(pragma, "latency", cycles))
        case "stream":
            return macro("DEPTH", variable, site, number(pragma, "depth", 2))
        case "dependence":
            return macro("CLAIM", variable, site, number(pragma, "distance", 0))
        case "bind_op" if options.get("op") == "mul":
            return macro("MULTIPLY", variable, options.get("impl") == "fabric")
    return ""
