// For kernels in which a subgroup takes one head of one token.

uint own_head() {
    return WORKGROUP * SUBGROUPS + gl_SubgroupID;
}

bool is_spare() {
    return own_head() / p.heads >= p.tokens;
}
uint own_token() {
    return min(own_head() / p.heads, p.tokens - 1);
}

float inverse_rms(Floats head) {
    float squares = 0;
    if (!is_spare())
        for (uint i = gl_SubgroupInvocationID; i < p.size; i += SUBGROUP)
            squares += head.at[i] * head.at[i];
    return inversesqrt(subgroupAdd(squares) / p.size + p.epsilon);
}
