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

static void narrow(const float *x, uint16_t *out, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        uint16_t halves[LANES];
        store_halves(count - i >= LANES ? out + i : halves,
                     max_floats(splat(-F16_MAX), at_most(load_up_to(x + i, count - i), F16_MAX)));
        if (count - i < LANES)
            memcpy(out + i, halves, (count - i) * sizeof *out);
    }
}

static void activate(float *gate, const float *up, float weight, size_t count) {
    for (size_t i = 0; i < count; i += LANES) {
        vf g = load_up_to(gate + i, count - i), u = load_up_to(up + i, count - i);
        store_up_to(gate + i, g * u * weight / (1 + power_of_two(at_most(g * (float)-M_LOG2E, 80))),
                    count - i);
    }
}
