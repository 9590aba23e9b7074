"""The loops that run on every frame. Pictures are contiguous float32, with channels first."""

import numpy as np

from unmar._linalg.jit import kernel

TILE = 8
"""The side of the squares that `min_cut` visits or skips."""
FINE = np.array([1, 2, 1], np.float32) / 4
COARSE = np.array([1, 2, 3, 4, 5, 4, 3, 2, 1], np.float32) / 25


@kernel
def blur(image: np.ndarray, taps: np.ndarray) -> np.ndarray:
    """Filter a float32 image down and across by `taps`, repeating its edges."""
    height, width = image.shape
    reach = len(taps) // 2
    out, line = np.zeros((height, width), np.float32), np.empty(width + 2 * reach, np.float32)
    middle = line[reach : reach + width]
    for i in range(height):
        middle[:] = 0
        for k in range(len(taps)):
            row, tap = image[min(max(i + k - reach, 0), height - 1)], taps[k]
            for j in range(width):
                middle[j] += tap * row[j]
        line[:reach], line[reach + width :] = middle[0], middle[-1]
        target = out[i]
        for k in range(len(taps)):
            row, tap = line[k : k + width], taps[k]
            for j in range(width):
                target[j] += tap * row[j]
    return out


@kernel
def box_means(pixels: np.ndarray, step: int) -> np.ndarray:
    """From (height, width, channels) to the means of squares. The last row and column repeat."""
    height, width, channels = pixels.shape
    rows, columns = -(-height // step), -(-width // step)
    means = np.empty((channels, rows, columns), np.float32)
    lines, sums = pixels.reshape(height, -1), np.empty(columns * step * channels, np.float32)
    squares = np.empty(len(sums) - (step - 1) * channels, np.float32)
    for i in range(rows):
        sums[:] = 0
        for k in range(step):
            line = lines[min(i * step + k, height - 1)]
            for j in range(len(line)):
                sums[j] += line[j]
        for j in range(width * channels, len(sums)):
            sums[j] = sums[j - channels]
        squares[:] = 0  # at every offset, as a loop without strides vectorises
        for k in range(step):
            shifted = sums[k * channels :]
            for j in range(len(squares)):
                squares[j] += shifted[j]
        for c in range(channels):
            out, picked = means[c, i], squares[c :: step * channels]
            for j in range(columns):
                out[j] = picked[j]
            for j in range(columns):
                out[j] /= np.float32(step * step)
    return means


@kernel
def warp(planes: np.ndarray, turn: complex, shift: complex, blank: bool) -> np.ndarray:
    """At each z from the centre, the bilinear value of `planes` at turn z + shift.

    Beyond the sides it is NaN if `blank`, and otherwise the nearest value.
    """
    channels, height, width = planes.shape
    out, centre = np.empty_like(planes), complex(width - 1, height - 1) / 2
    for i in range(height):
        for j in range(width):
            z = turn * (complex(j, i) - centre) + shift + centre
            y, x = min(max(z.imag, 0), height - 1), min(max(z.real, 0), width - 1)
            top, left = np.uint32(y), np.uint32(x)
            down, across = np.float32(y - top), np.float32(x - left)
            bottom, right = np.uint32(top + (down > 0)), np.uint32(left + (across > 0))
            lost = blank and abs(y - z.imag) + abs(x - z.real) > 0.25
            for c in range(channels):
                a, b = planes[c, top, left], planes[c, bottom, left]
                a += across * (planes[c, top, right] - a)
                b += across * (planes[c, bottom, right] - b)
                out[c, i, j] = np.nan if lost else a + down * (b - a)
    return out


@kernel
def to_bytes(values: np.ndarray, low: float, gain: float) -> np.ndarray:
    """(values - low) * gain, rounded and clipped to uint8, for a flat array. NaN gives 0."""
    shades = np.empty(len(values), np.uint8)
    scale, offset = np.float32(gain), np.float32(0.5 - low * gain)
    for p in range(len(values)):
        shade = values[p] * scale + offset
        shade = shade if shade > 0 else np.float32(0)
        shades[p] = np.int32(shade if shade < 255 else np.float32(255))
    return shades


@kernel
def edges(image: np.ndarray) -> np.ndarray:
    """The sizes of the central differences down and across, added."""
    height, width = image.shape
    size = np.empty((height, width), np.float32)
    for i in range(height):
        above, row, below, out = (
            image[max(i - 1, 0)],
            image[i],
            image[min(i + 1, height - 1)],
            size[i],
        )
        for j in range(width):
            out[j] = abs(below[j] - above[j])
        for j in range(width - 2):
            out[j + 1] += abs(row[j + 2] - row[j])
    return size


@kernel
def measure(
    frame: np.ndarray, background: np.ndarray, black: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """See `Residual.sizes`. Brightness is the part of the residual along the background's hue."""
    channels, height, width = frame.shape
    count, lift, share = height * width, np.float32(black), np.float32(1 / channels)
    seen, held = frame.reshape(channels, count), background.reshape(channels, count)
    along, length = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for c in range(channels):
        for p in range(count):
            hue = abs(held[c, p]) + lift
            along[p] += (seen[c, p] - held[c, p]) * hue
            length[p] += hue * hue
    along /= length
    colour, across = np.zeros(count, np.float32), np.empty(count, np.float32)
    for c in range(channels if channels > 1 else 0):
        for p in range(count):
            across[p] = seen[c, p] - held[c, p] - along[p] * (abs(held[c, p]) + lift)
        smoothed = blur(across.reshape(height, width), FINE).reshape(count)
        for p in range(count):
            colour[p] += smoothed[p] * smoothed[p]
    for p in range(count):
        along[p] *= np.sqrt(length[p] * share)
        across[p], colour[p] = abs(along[p]), np.sqrt(colour[p] * share)
    brightness = along.reshape(height, width)
    coarse = blur(brightness, COARSE).reshape(count)
    for p in range(count):
        coarse[p] = abs(coarse[p])
    return (
        blur(across.reshape(height, width), FINE),
        coarse.reshape(height, width),
        colour.reshape(height, width),
        blur(edges(brightness), FINE),
    )


@kernel
def norm_over(sizes: tuple[np.ndarray, ...], scales: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """sqrt(sum_k (weights_k sizes_k / scales_k)^2), with `scales` shared or one for each k."""
    total = np.zeros(sizes[0].size, np.float32)
    for k in range(len(sizes)):
        size, scale, weight = sizes[k].ravel(), scales[k % len(scales)].ravel(), weights[k]
        for p in range(len(total)):
            ratio = weight * size[p] / scale[p]
            total[p] += ratio * ratio
    for p in range(len(total)):
        total[p] = np.sqrt(total[p])
    return total.reshape(sizes[0].shape)


@kernel
def flatness(frame: np.ndarray, background: np.ndarray, step: int, floor: float) -> np.ndarray:
    """1 / (1 + (e / floor)^2) between each pixel and the one `step` further in memory.

    e is the frame's edge there, or the residual's if that is less.
    """
    channels, height, width = frame.shape
    count, scale, one = height * width, np.float32(1 / (channels * floor**2)), np.float32(1)
    own, rest = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for c in range(channels):
        seen, held = frame[c].reshape(count), background[c].reshape(count)
        seen_next, held_next = seen[step:], held[step:]
        for p in range(count - step):
            edge = seen_next[p] - seen[p]
            own[p] += edge * edge
            edge -= held_next[p] - held[p]
            rest[p] += edge * edge
    for p in range(count):
        own[p] = one / (one + min(own[p], rest[p]) * scale)
    return own.reshape(height, width)


@kernel
def min_cut(
    odds: np.ndarray, right: np.ndarray, below: np.ndarray, active: np.ndarray, sweeps: int
) -> np.ndarray:
    """The labels m that maximise sum_p odds_p m_p - sum_pq w_pq |m_p - m_q|, nearly.

    `right` and `below` hold w between each pixel and that neighbour. This is sequential
    tree-reweighted message passing (Kolmogorov 2006, TRW-S): with two labels a message is one
    number, half the sender's belief less what the receiver told it, clipped to [-w, w].
    Only the tiles marked in `active` are visited, and the rest stay False.
    """
    height, width = odds.shape
    half = np.float32(0.5)
    heard = np.zeros((height + 2, width + 2, 4), np.float32)  # from left, right, above, below
    labels = np.zeros((height, width), np.bool_)
    for _ in range(sweeps):
        for i in range(height):
            for tile in range(active.shape[1]):
                if active[i // TILE, tile]:
                    for j in range(tile * TILE, min(tile * TILE + TILE, width)):
                        own = heard[i + 1, j + 1]
                        belief = half * (odds[i, j] + own[1] + own[2] + own[3] + own[0])
                        w, v = right[i, j], below[i, j]
                        heard[i + 1, j + 2, 0] = min(max(belief - own[1], -w), w)
                        heard[i + 2, j + 1, 2] = min(max(belief - own[3], -v), v)
        for i in range(height - 1, -1, -1):
            for tile in range(active.shape[1] - 1, -1, -1):
                if active[i // TILE, tile]:
                    for j in range(min(tile * TILE + TILE, width) - 1, tile * TILE - 1, -1):
                        own = heard[i + 1, j + 1]
                        belief = half * (odds[i, j] + own[0] + own[2] + own[3] + own[1])
                        w, v = right[i, j - 1], below[i - 1, j]
                        heard[i + 1, j, 1] = min(max(belief - own[0], -w), w)
                        heard[i, j + 1, 3] = min(max(belief - own[2], -v), v)
                        labels[i, j] = belief > 0
    return labels
