// The product of a slice of weights and one of activations. The includer enables GL_EXT_spirv_intrinsics.

// OpSDot of packed bytes, spelled out because older compilers have no word for it.
spirv_instruction(capabilities = [ 6018, 6019 ], id = 4450) int packed_dot(uint a, uint b,
                                                                           spirv_literal int kind);

int dot_bytes(uvec4 a, uvec4 b) {
    int sum = 0;
    UNROLLED for (uint k = 0; k < 4; k++) {
        if (DOT != 0) {
            sum += packed_dot(a[k], b[k], 0);
        } else {
            ivec4 products = signed_bytes(a[k]) * signed_bytes(b[k]);
            sum += products.x + products.y + products.z + products.w;
        }
    }
    return sum;
}

// `scale` is the activations' scale and their packed sums.
float multiply_slices(weight_slice w, uvec4 first, uvec4 second, uvec2 scale) {
    ivec2 dots = ivec2(dot_bytes(w.codes[0], first), dot_bytes(w.codes[1], second));
    ivec2 sums = unpack_sums(scale.y);
    if (HALVES == 1) {
        dots.x += dots.y;
        sums.x += sums.y;
    }
    float total = 0;
    UNROLLED for (uint g = 0; g < HALVES; g++) {
        total += w.factors[g].x * dots[g];
        if (OFFSETS != 0)
            total += w.factors[g].y * sums[g];
    }
    return total * uintBitsToFloat(scale.x);
}
