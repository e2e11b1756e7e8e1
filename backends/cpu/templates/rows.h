/* Template: the kernels that work along one row of floats. */

KERNEL_FN float sum_of_squares(const float *x, size_t count) {
    vf sums[2] = {0};
    size_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        sums[0] += load(x + i) * load(x + i);
        sums[1] += load(x + i + LANES) * load(x + i + LANES);
    }
    for (; i < count; i += LANES)
        sums[0] += load_up_to(x + i, count - i) * load_up_to(x + i, count - i);
    return sum_lanes(sums[0] + sums[1]);
}

static void norm(const float *x, const float *weight, float epsilon, float *out, size_t count) {
    float scale = 1 / sqrtf(sum_of_squares(x, count) / (float)count + epsilon);
    for (size_t i = 0; i < count; i++)
        out[i] = x[i] * scale * weight[i];
}

KERNEL_FN void rotate_pairs(float *restrict head, const float *restrict turns, size_t pairs, size_t step,
                            size_t gap) {
    for (size_t i = 0; i < pairs; i++) {
        float a = head[i * step], b = head[i * step + gap], cosine = turns[i], sine = turns[pairs + i];
        head[i * step] = a * cosine - b * sine;
        head[i * step + gap] = a * sine + b * cosine;
    }
}

static void rotate(float *head, const float *turns, size_t pairs, sluice_rope_pairs layout) {
    if (layout == SLUICE_ROPE_ADJACENT)
        rotate_pairs(head, turns, pairs, 2, 1);
    else
        rotate_pairs(head, turns, pairs, 1, pairs);
}

KERNEL_FN vf at_most(vf x, float limit) {
    return -max_floats(splat(-limit), -x);
}

KERNEL_FN vf within(vf x, float limit) {
    return max_floats(splat(-limit), at_most(x, limit));
}

static void narrow(const float *x, uint16_t *out, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        uint16_t halves[LANES];
        store_halves(count - i >= LANES ? out + i : halves, within(load_up_to(x + i, count - i), F16_MAX));
        if (count - i < LANES)
            memcpy(out + i, halves, (count - i) * sizeof *out);
    }
}

static void narrow_q8_0(const float *x, uint8_t *out, size_t count) {
    for (; count; count -= CHUNK, x += CHUNK, out += sizeof(uint16_t) + CHUNK) {
        vf values[CHUNK / LANES];
        vi codes[CHUNK / LANES], bits = {0};
        for (int i = 0; i < CHUNK / LANES; i++) {
            values[i] = within(load(x + i * LANES), F16_MAX);
            bits = max_ints(bits, magnitude_bits(values[i]));
        }
        float largest = largest_magnitude(bits), inverse = largest > 1e-30f ? 127 / largest : 0;
        for (int i = 0; i < CHUNK / LANES; i++)
            codes[i] = round_floats(values[i] * inverse);
        uint16_t scale = f16_from_float(largest / 127);
        memcpy(out, &scale, sizeof scale);
        store_int8((int8_t *)out + sizeof scale, codes);
    }
}

/* x * sigmoid(gate) */
KERNEL_FN vf gated(vf x, vf gate) {
    return x / (1 + power_of_two(at_most(gate * (float)-M_LOG2E, 60)));
}

KERNEL_FN vf activation(sluice_activation kind, vf g, vf u) {
    if (kind == SLUICE_SWIGLU)
        return gated(g * u, g);
    if (kind == SLUICE_GEGLU)
        return gated(g * u, (float)(M_2_SQRTPI * M_SQRT2) * g * (1 + 0.044715f * g * g));
    g = at_most(g, 7);
    return gated(g * (within(u, 7) + 1), 1.702f * g);
}

static void activate(sluice_activation kind, float *gate, const float *up, float weight, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf g = load_up_to(gate + i, count - i), u = load_up_to(up + i, count - i);
        store_up_to(gate + i, weight * activation(kind, g, u), count - i);
    }
}

static void combine(const float *x, const float *gate, const float *residual, float scale, float *out,
                    size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf term = scale * load_up_to(x + i, count - i);
        if (gate)
            term = gated(term, load_up_to(gate + i, count - i));
        if (residual)
            term += load_up_to(residual + i, count - i);
        store_up_to(out + i, term, count - i);
    }
}

KERNEL_FN void filter_lanes(const float *const *rows, const float *weights, size_t taps, float *out,
                            size_t at, size_t count) {
    vf sum = {0};
    for (size_t j = 0; j < taps; j++)
        sum += load_up_to(rows[j] + at, count) * load_up_to(weights + j * FILTER_CHANNELS + at, count);
    store_up_to(out + at, gated(sum, sum), count);
}

static void filter(const float *const *rows, const float *weights, size_t taps, float *out, size_t count) {
    size_t at = 0;
    if (taps == 4) { /* as every model has */
        const float *four[] = {rows[0], rows[1], rows[2], rows[3]};
        for (; at + LANES <= count; at += LANES)
            filter_lanes(four, weights, 4, out, at, LANES);
    }
    for (; at < count; at += LANES)
        filter_lanes(rows, weights, taps, out, at, count - at);
}
