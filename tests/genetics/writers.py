"""Small input files."""

from pathlib import Path


def lines(*rows):
    return "".join(f"{row}\n" for row in rows)


def vcf(*sites, keys="GT", names=None, version="4.2", tags=()):
    """Each site is "CHROM POS ID REF ALT | calls"."""
    names = names or [f"s{i}" for i in range(len(sites[0].split(" | ")[1].split()))]
    header = [
        f"##fileformat=VCFv{version}",
        *tags,
        "\t".join([*["#CHROM", "POS", "ID", "REF", "ALT", "QUAL", "FILTER", "INFO", "FORMAT"], *names]),
    ]
    return lines(*header, *("\t".join(site.replace(" | ", f" . . . {keys} ").split()) for site in sites))


def saved(content, name):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return name
