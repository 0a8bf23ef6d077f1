"""The allele frequencies at each of very many sites, from calls or from genotype likelihoods (Kim et al. 2011).

A site's whole fit takes microseconds, less than one call into the engine, so these kernels iterate by themselves.
Each fills `table[allele, population]` with the `COLUMNS`. Population g is the people `order[starts[g]:starts[g + 1]]`.
"""

from math import erfc, log, sqrt

import numpy as np

from emstep.engine.values import Array
from emstep.kernels.jit import helper, kernel

COLUMNS = ("frequency", "standard_error", "people", "inbreeding", "hardy_weinberg_p")
FREQUENCY, ERROR, PEOPLE, INBREEDING, P_VALUE = range(5)
MOST_STEPS = 200  # a site takes about five
SETTLED = 1e-6  # Newton's step after one this small, relative to the frequency, is about its square
EDGE = 1e-10  # a frequency this near 0 or 1 is there
LEFT_TO_GAIN = 1e-4  # in the test's log-likelihood, which leaves p right to three digits


@kernel
def count_sites(calls: Array, offsets: Array, skipped: Array, order: Array, starts: Array, table: Array) -> float:
    """Site s has the alleles `offsets[s]:offsets[s + 1]` of the table. Returns the log-likelihood."""
    log_likelihood, most = 0.0, (offsets[1:] - offsets[:-1]).max()
    copies, mixed, doubled = np.zeros(most, np.int64), np.zeros(most, np.int64), np.zeros(most, np.int64)
    for site in range(len(calls)):
        for group in range(0 if skipped[site] else len(starts) - 1):
            n_alleles, n_whole, n_people = offsets[site + 1] - offsets[site], 0, 0
            copies[:n_alleles] = mixed[:n_alleles] = doubled[:n_alleles] = 0
            for person in order[starts[group] : starts[group + 1]]:
                a, b = calls[site, person, 0], calls[site, person, 1]
                n_people += max(a, b) >= 0
                if min(a, b) >= 0:
                    n_whole += 1
                    doubled[a] += a == b
                    mixed[a] += a != b
                    mixed[b] += a != b
                elif max(a, b) >= 0:
                    copies[max(a, b)] += 1
            n_copies = n_people + n_whole
            for allele in range(n_alleles):
                row, paired = table[offsets[site] + allele, group], 2 * doubled[allele] + mixed[allele]
                own = copies[allele] + paired
                row[:] = np.nan
                row[FREQUENCY], row[PEOPLE] = own / n_copies, n_people
                if own:
                    log_likelihood += own * log(own / n_copies) + mixed[allele] * log(2.0) / 2
                if 0 < own < n_copies:
                    row[ERROR] = sqrt(own * (n_copies - own) / float(n_copies) ** 3)
                if 0 < paired < 2 * n_whole:
                    row[INBREEDING] = 1 - mixed[allele] * 2.0 * n_whole / (paired * (2 * n_whole - paired))
                    row[P_VALUE] = _exact_test(mixed[allele], paired, 2 * n_whole - paired)
    return log_likelihood


@helper
def _exact_test(observed: int, a: int, b: int) -> float:
    """The chance of a number of heterozygotes no likelier than that observed, given a and b copies of two alleles.

    By the recurrence of Wigginton, Cutler & Abecasis (2005), outwards from the mode.
    """
    mode = a * b // (a + b)
    mode += (mode ^ a) & 1
    mark, total, tail = 1.0, 1.0, 0.0
    for summing in (False, True):
        for step in (-2, 2):
            chance, n = 1.0, mode
            while 0 <= n + step <= min(a, b) and (chance > 1e-12 * mark if summing else (observed - n) * step > 0):
                if step < 0:
                    chance *= n * (n - 1.0) / ((a - n + 2.0) * (b - n + 2.0))
                else:
                    chance *= (a - n) * float(b - n) / ((n + 2.0) * (n + 1.0))
                n += step
                if summing:
                    total += chance
                    tail += chance * (chance <= mark * (1 + 1e-9))
                else:
                    mark = chance
    return (tail + (mark >= 1 - 1e-9)) / total


@kernel
def fit_site(likelihoods: Array, order: Array, starts: Array, table: Array) -> float:
    """`likelihoods` are genotypes x people. Returns the log-likelihood.

    With more than two alleles, each in turn is fitted against the rest, which keep their proportions.
    """
    n_alleles, log_likelihood = len(table), 0.0
    work, frequencies = np.empty((3, len(order))), np.empty(n_alleles)
    for group in range(len(starts) - 1):
        people = order[starts[group] : starts[group + 1]]
        frequencies[:] = 1 / n_alleles
        for _ in range(MOST_STEPS):
            moved = own_total = 0.0
            for allele in range(1 if n_alleles == 2 else 0, n_alleles):
                n = _against_the_rest(likelihoods, people, frequencies, allele, work)
                none, one, two, row = work[0, :n], work[1, :n], work[2, :n], table[allele, group]
                p, information = _fit_frequency(none, one, two)
                row[:] = np.nan
                row[FREQUENCY], row[PEOPLE] = p if n else np.nan, n
                own_total = _log_likelihood(none, one, two, (1 - p) ** 2, 2 * p * (1 - p), p * p)
                if n and 0 < p < 1:
                    gain, heterozygotes, q = _fit_genotypes(none, one, two, p)
                    row[ERROR] = 1 / sqrt(information) if information > 0 else np.nan
                    row[INBREEDING] = 1 - heterozygotes / (2 * q * (1 - q))
                    row[P_VALUE] = erfc(sqrt(max(gain - own_total, 0.0)))  # chi-square with 1 degree of freedom
                moved, rest = max(moved, abs(p - frequencies[allele])), 1 - frequencies[allele]
                for other in range(n_alleles):
                    frequencies[other] = (1 - p) * (frequencies[other] / rest if rest > EDGE else 1 / (n_alleles - 1))
                frequencies[allele] = p
            if n_alleles == 2 or moved < SETTLED / 10:
                break
        log_likelihood += own_total
        if n_alleles == 2:
            for column in range(len(COLUMNS)):
                table[0, group, column] = table[1, group, column]
            table[0, group, FREQUENCY] = 1 - table[1, group, FREQUENCY]
    return log_likelihood


@helper
def _against_the_rest(likelihoods: Array, people: Array, frequencies: Array, allele: int, work: Array) -> int:
    """Fill `work` with the likelihoods of no, one and two copies, for those who have any data. Returns their number."""
    n, n_alleles, rest = 0, len(frequencies), 1 - frequencies[allele]
    for person in people:
        if n_alleles == 2:
            none, one, two = likelihoods[0, person], likelihoods[1, person], likelihoods[2, person]
            least = min(none, one, two)
        else:
            none, one, two, least, k = 0.0, 0.0, 0.0, 1.0, 0
            for b in range(n_alleles):
                for a in range(b + 1):
                    ratio = likelihoods[k, person]
                    x = frequencies[a] / rest if rest > EDGE else 1 / (n_alleles - 1)
                    y = frequencies[b] / rest if rest > EDGE else 1 / (n_alleles - 1)
                    if a == b == allele:
                        two = ratio
                    elif a == allele or b == allele:
                        one += ratio * (y if a == allele else x)
                    else:
                        none += ratio * x * y * (1 + (a != b))
                    least, k = min(least, ratio), k + 1
        work[0, n], work[1, n], work[2, n] = none, one, two
        n += int(least < 1)
    return n


@kernel
def _fit_frequency(none: Array, one: Array, two: Array) -> tuple[float, float]:
    """The frequency, and the observed information (Louis 1982).

    EM's step is the mean of the expected copies, and its slope comes from their variance. Newton's method on the fixed
    point of that step is exact at once for sure calls. Where it would leave the bracket, EM or bisection takes over.
    """
    n_copies, p, low, high, information = 2.0 * len(none), 0.25, 0.0, 1.0, 0.0
    for _ in range(MOST_STEPS if len(none) else 0):
        q, mean, variance = 1 - p, 0.0, 0.0
        for i in range(len(none)):
            x, y, z = none[i] * (q * q), one[i] * (2 * p * q), two[i] * (p * p)
            scale = 1 / (x + y + z)
            mean += (y + 2 * z) * scale
            variance += (x * y + y * z + 4 * x * z) * scale * scale
        step, slope = mean / n_copies - p, variance / (n_copies * p * q)
        information = n_copies * (1 - slope) / (p * q)
        low, high = (p, high) if step > 0 else (low, p)
        new = p + step / (1 - slope)
        if slope >= 1 or not low <= new <= high or not 0 < new < 1:
            new = min(p + step, (low + high) / 2) if step < 0 else max(p + step, (low + high) / 2)
            new = (
                min(new, p / 16) if low == 0 and slope < 1 else max(new, 1 - q / 16) if high == 1 and slope < 1 else new
            )
        if not EDGE < new < 1 - EDGE:
            return (1.0 if new > 0.5 else 0.0), 0.0
        if abs(new - p) <= SETTLED * p * q:
            return new, information
        p = new
    return p, information


@kernel
def _log_likelihood(none: Array, one: Array, two: Array, x: float, y: float, z: float) -> float:
    """Of the genotype frequencies x, y and z. A product stands in for most of the logarithms."""
    total, product = 0.0, 1.0
    for i in range(len(none)):
        product *= x * none[i] + y * one[i] + z * two[i]
        if product < 1e-200:
            total, product = total + log(product), 1.0
    return total + log(product)


@kernel
def _fit_genotypes(none: Array, one: Array, two: Array, p: float) -> tuple[float, float, float]:
    """Without Hardy-Weinberg: the greatest log-likelihood, the heterozygotes' frequency, and the allele's.

    The log-likelihood is concave in the three frequencies. Each round is an EM step and then a Newton step that is
    scaled to stay inside the bounds (Coleman & Li 1996). The steepest slope bounds what is left to gain.
    """
    n, x, y, z = len(none), (1 - p) ** 2, 2 * p * (1 - p), p * p
    for step in range(MOST_STEPS):
        gx = gy = gz = xx = xy = xz = yy = yz = zz = 0.0
        for i in range(n):
            scale = 1 / (x * none[i] + y * one[i] + z * two[i])
            a, b, c = none[i] * scale, one[i] * scale, two[i] * scale
            gx, gy, gz = gx + a, gy + b, gz + c
            xx, xy, xz, yy, yz, zz = xx + a * a, xy + a * b, xz + a * c, yy + b * b, yz + b * c, zz + c * c
        if max(gx, gy, gz) - n < LEFT_TO_GAIN:
            break
        if step % 4 == 0:
            x, y, z = max(x * gx / n, 1e-20), max(y * gy / n, 1e-20), max(z * gz / n, 1e-20)
            continue
        gx, gy, gz = gx - n, gy - n, gz - n
        xx, yy, zz = (
            xx + max(-gx, 1e-9 * xx * x) / x,
            yy + max(-gy, 1e-9 * yy * y) / y,
            zz + max(-gz, 1e-9 * zz * z) / z,
        )
        yy, yz, zz, gy, gz = (
            yy - xy * xy / xx,
            yz - xy * xz / xx,
            zz - xz * xz / xx,
            gy - xy * gx / xx,
            gz - xz * gx / xx,
        )
        dz = (gz - yz * gy / yy) / (zz - yz * yz / yy)
        dy = (gy - yz * dz) / yy
        dx = (gx - xy * dy - xz * dz) / xx
        x, y, z = max(x + dx, x / 50), max(y + dy, y / 50), max(z + dz, z / 50)
        total = x + y + z
        x, y, z = x / total, y / total, z / total
    return _log_likelihood(none, one, two, x, y, z), y, y / 2 + z
