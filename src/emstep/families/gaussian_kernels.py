"""Distances from, and moments about, each component's mean.

Every row is centred on the component before anything is squared. That costs the same as a product over quadratic
features, but nothing cancels when tight clusters lie far apart.

Where a kernel takes a `stride`, component c reads its own copy of the rows, from group c x stride of `tiles` onwards.
"""

from emstep.engine.values import Array
from emstep.kernels import lanes
from emstep.kernels.jit import helper, kernel
from emstep.kernels.lanes import WIDTH

BLOCK = 32  # groups of rows that stay in the cache while every component visits them


@kernel
def diagonal_exponents(
    tiles: Array, means: Array, precisions: Array, offsets: Array, has_missing: bool, out: Array
) -> None:
    """out[row, c] = offsets[c] - (squared distance over the row's present cells) / 2."""
    k, d = means.shape
    for g in range(len(tiles)):
        for c0 in range(0, k, 2):
            c1 = min(c0 + 1, k - 1)
            sum0 = sum1 = lanes.spread(0.0)
            for j in range(d):
                x = lanes.load(tiles, (g, j))
                t0, t1 = x - lanes.at(means, (c0, j)), x - lanes.at(means, (c1, j))
                t0, t1 = t0 * t0, t1 * t1
                if has_missing:
                    t0, t1 = lanes.maximum(t0, 0.0), lanes.maximum(t1, 0.0)
                sum0 += t0 * lanes.at(precisions, (c0, j))
                sum1 += t1 * lanes.at(precisions, (c1, j))
            lanes.store(out, (g, c0), lanes.at(offsets, (c0,)) - 0.5 * sum0)
            lanes.store(out, (g, c1), lanes.at(offsets, (c1,)) - 0.5 * sum1)


@kernel
def full_exponents(
    tiles: Array, stride: int, means: Array, whiteners: Array, offsets: Array, scratch: Array, out: Array
) -> None:
    """out[row, c] = offsets[c] - |whiteners[c] (row - means[c])|^2 / 2, for lower-triangular whiteners."""
    k, d = means.shape
    for first in range(0, len(out), BLOCK // 2):
        for c in range(k):
            for g in range(first, min(first + BLOCK // 2, len(out))):
                own, squares = g + c * stride, lanes.spread(0.0)
                if d & 3 > 0:  # the columns that do not fill a tile of four come first, where rows are short
                    t0 = lanes.load(tiles, (own, 0)) - lanes.at(means, (c, 0))
                    lanes.store(scratch, (0, 0), t0)
                    z0 = t0 * lanes.at(whiteners, (c, 0, 0))
                    squares = z0 * z0
                    if d & 3 > 1:
                        t1 = lanes.load(tiles, (own, 1)) - lanes.at(means, (c, 1))
                        lanes.store(scratch, (0, 1), t1)
                        z1 = t0 * lanes.at(whiteners, (c, 1, 0)) + t1 * lanes.at(whiteners, (c, 1, 1))
                        squares += z1 * z1
                        if d & 3 > 2:
                            t2 = lanes.load(tiles, (own, 2)) - lanes.at(means, (c, 2))
                            lanes.store(scratch, (0, 2), t2)
                            z2 = t0 * lanes.at(whiteners, (c, 2, 0)) + t1 * lanes.at(whiteners, (c, 2, 1))
                            z2 += t2 * lanes.at(whiteners, (c, 2, 2))
                            squares += z2 * z2
                i = d & 3
                while i < d:
                    t0 = lanes.load(tiles, (own, i)) - lanes.at(means, (c, i))
                    t1 = lanes.load(tiles, (own, i + 1)) - lanes.at(means, (c, i + 1))
                    t2 = lanes.load(tiles, (own, i + 2)) - lanes.at(means, (c, i + 2))
                    t3 = lanes.load(tiles, (own, i + 3)) - lanes.at(means, (c, i + 3))
                    lanes.store(scratch, (0, i), t0)
                    lanes.store(scratch, (0, i + 1), t1)
                    lanes.store(scratch, (0, i + 2), t2)
                    lanes.store(scratch, (0, i + 3), t3)
                    z0 = t0 * lanes.at(whiteners, (c, i, i))
                    z1 = t0 * lanes.at(whiteners, (c, i + 1, i)) + t1 * lanes.at(whiteners, (c, i + 1, i + 1))
                    z2 = t0 * lanes.at(whiteners, (c, i + 2, i)) + t1 * lanes.at(whiteners, (c, i + 2, i + 1))
                    z3 = t0 * lanes.at(whiteners, (c, i + 3, i)) + t1 * lanes.at(whiteners, (c, i + 3, i + 1))
                    z2 += t2 * lanes.at(whiteners, (c, i + 2, i + 2))
                    z3 += t2 * lanes.at(whiteners, (c, i + 3, i + 2))
                    z3 += t3 * lanes.at(whiteners, (c, i + 3, i + 3))
                    for j in range(i):
                        t = lanes.load(scratch, (0, j))
                        z0 += t * lanes.at(whiteners, (c, i, j))
                        z1 += t * lanes.at(whiteners, (c, i + 1, j))
                        z2 += t * lanes.at(whiteners, (c, i + 2, j))
                        z3 += t * lanes.at(whiteners, (c, i + 3, j))
                    squares += z0 * z0 + z1 * z1 + z2 * z2 + z3 * z3
                    i += 4
                lanes.store(out, (g, c), lanes.at(offsets, (c,)) - 0.5 * squares)


@kernel
def mark_active(weights: Array, marks: Array, running: Array, masses: Array) -> None:
    """marks[c, g] has a bit for each row of the group that has any weight; masses[c] is the total weight."""
    n_groups, k, _ = weights.shape
    for first in range(0, n_groups, 4):
        for c in range(k):
            mass = lanes.load(running, (c,))
            for g in range(first, min(first + 4, n_groups)):
                w = lanes.load(weights, (g, c))
                lanes.put(marks, (c, g), lanes.bits_above(w, 0.0))
                mass += w
            lanes.store(running, (c,), mass)
    for c in range(k):
        masses[c] = lanes.total(lanes.load(running, (c,)))


@kernel
def diagonal_moments(
    tiles: Array, means: Array, weights: Array, marks: Array, has_missing: bool, active: Array, moments: Array
) -> None:
    """Add the weighted deviations to moments[2 c], and their squares to moments[2 c + 1]."""
    k, d = means.shape
    for first in range(0, len(tiles), len(active)):
        for c in range(k):
            n_active = 0
            for g in range(first, min(first + len(active), len(tiles))):
                lanes.put(active, (n_active,), g)
                n_active += lanes.at(marks, (c, g)) != 0
            for j0 in range(0, d if n_active else 0, 2):
                j1 = min(j0 + 1, d - 1)
                mean0, mean1 = lanes.at(means, (c, j0)), lanes.at(means, (c, j1))
                sum0 = sum1 = square0 = square1 = lanes.spread(0.0)
                for place in range(n_active):
                    g = lanes.at(active, (place,))
                    t0, t1 = lanes.load(tiles, (g, j0)) - mean0, lanes.load(tiles, (g, j1)) - mean1
                    if has_missing:
                        t0, t1 = lanes.if_above(t0 * t0, 0.0, t0, 0.0), lanes.if_above(t1 * t1, 0.0, t1, 0.0)
                    w = lanes.load(weights, (g, c))
                    u0, u1 = w * t0, w * t1
                    sum0 += u0
                    sum1 += u1
                    square0 += u0 * t0
                    square1 += u1 * t1
                lanes.add_square(moments, (2 * c, 2 * c + 1, j0, j1), (sum0, sum1, square0, square1))


@kernel
def pair_moments(tiles: Array, stride: int, means: Array, weights: Array, masses: Array, moments: Array) -> None:
    """`full_moments` for two columns, whose six sums stay in registers."""
    for first in range(0, len(weights), 2 * BLOCK):
        for c in range(len(means)):
            mass = sum0 = sum1 = sum00 = sum10 = sum11 = lanes.spread(0.0)
            for g in range(first, min(first + 2 * BLOCK, len(weights))):
                w = lanes.load(weights, (g, c))
                t0 = lanes.load(tiles, (g + c * stride, 0)) - lanes.at(means, (c, 0))
                t1 = lanes.load(tiles, (g + c * stride, 1)) - lanes.at(means, (c, 1))
                u0, u1 = w * t0, w * t1
                mass += w
                sum0 += u0
                sum1 += u1
                sum00 += u0 * t0
                sum10 += u1 * t0
                sum11 += u1 * t1
            masses[c] += lanes.total(mass)
            moments[3 * c, 0] += lanes.total(sum00)
            lanes.add_square(moments, (3 * c + 1, 3 * c + 2, 0, 1), (sum10, sum11, sum0, sum1))


@kernel
def full_moments(
    tiles: Array, stride: int, means: Array, weights: Array, marks: Array, panel: Array, active: Array, moments: Array
) -> None:
    """Add to the c-th d + 1 rows of `moments` the lower triangle of weighted products, and then the deviations.

    `panel` is (d + 1, groups + 1, 8) and takes the deviations times the root of the weight, and that root.
    Rows of zero weight are left out wherever packing the others together costs less than it saves.
    """
    k, d = means.shape
    for c in range(k):
        top, own = c * (d + 1), c * stride
        n_active = _list_active_rows(marks, c, d, active)
        packed = n_active < WIDTH * len(weights)
        n_groups = (n_active + WIDTH - 1) >> 3
        for first in range(0, n_groups, BLOCK):
            size = min(BLOCK, n_groups - first)
            for place in range(size * WIDTH if packed else 0):
                listed = first * WIDTH + place
                row = lanes.at(active, (min(listed, n_active - 1),))
                weight = lanes.at(weights, (row >> 3, c, row & 7))
                lanes.put(panel, (d, 0, place), weight if listed < n_active else 0.0)
                for j in range(d):
                    lanes.put(panel, (j, 0, place), lanes.at(tiles, (own + (row >> 3), j, row & 7)))
            for g in range(size):
                w = lanes.load(panel, (d, g)) if packed else lanes.load(weights, (first + g, c))
                lanes.store(panel, (d, g), lanes.root(w))
            for j in range(d):
                mean, running = lanes.at(means, (c, j)), lanes.spread(0.0)
                for g in range(size):
                    root = lanes.load(panel, (d, g))
                    x = lanes.load(panel, (j, g)) if packed else lanes.load(tiles, (own + first + g, j))
                    u = root * (x - mean)
                    lanes.store(panel, (j, g), u)
                    running += root * u
                moments[top + d, j] += lanes.total(running)
            for i0 in range(0, d, 2):
                i1 = min(i0 + 1, d - 1)
                for j0 in range(0, i0 + 1, 2):
                    j1 = min(j0 + 1, d - 1)
                    sum00 = sum01 = sum10 = sum11 = lanes.spread(0.0)
                    for g in range(size):
                        u0, u1 = lanes.load(panel, (i0, g)), lanes.load(panel, (i1, g))
                        t0, t1 = lanes.load(panel, (j0, g)), lanes.load(panel, (j1, g))
                        sum00 += u0 * t0
                        sum01 += u0 * t1
                        sum10 += u1 * t0
                        sum11 += u1 * t1
                    lanes.add_square(moments, (top + i0, top + i1, j0, j1), (sum00, sum01, sum10, sum11))


@helper
def _list_active_rows(marks: Array, c: int, d: int, active: Array) -> int:
    """The number of rows listed in `active`, or the number of all rows if they are better taken as they lie."""
    n_rows, n_active = WIDTH * marks.shape[1], 0
    for g in range(marks.shape[1]):
        n_active += lanes.count_bits(lanes.at(marks, (c, g)))
    product_cycles = d * (d + 10) // 12  # per row; packing one costs about 2 d + 8
    if n_active * (product_cycles + 2 * d + 8) >= n_rows * (product_cycles - 2):
        return n_rows
    n_active = 0
    for g in range(marks.shape[1]):
        bits = lanes.at(marks, (c, g))
        for lane in range(WIDTH):
            lanes.put(active, (n_active,), WIDTH * g + lane)
            n_active += (bits >> lane) & 1
    return n_active


@kernel
def recentre(means: Array, masses: Array, moments: Array, moves: bool, new_means: Array, scatter: Array) -> None:
    """From moments about the old means to new means and symmetric scatter matrices about them.

    For `diagonal_moments`, each matrix is the one row of its diagonal.
    """
    k, n_lines, d = scatter.shape
    for c in range(k):
        top = c * (n_lines + 1)
        deviations = top + d if n_lines > 1 else top
        share = 1 / masses[c] if moves and masses[c] > 0 else 0.0
        for i in range(d):
            shift = share * lanes.at(moments, (deviations, i))
            new_means[c, i] = means[c, i] + shift
            if n_lines == 1:  # after a long move nearly all of the squares cancel, and what is left may be rounding
                squares = lanes.at(moments, (top + 1, i))
                lanes.put(scatter, (c, 0, i), max(squares - shift * lanes.at(moments, (top, i)), 1e-14 * squares))
                continue
            for j in range(i + 1):
                value = lanes.at(moments, (top + i, j)) - shift * lanes.at(moments, (deviations, j))
                if i == j:  # as above; on the diagonal, this much also outweighs the rounding of the products
                    value += 1e-14 * d * shift * lanes.at(moments, (deviations, i))
                lanes.put(scatter, (c, i, j), value)
                lanes.put(scatter, (c, j, i), value)
