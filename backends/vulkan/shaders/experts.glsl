// What the kernels of the experts op share.

// Negative for an expert that is not here.
int matrix_of_expert(routing r, int expert) {
    return present(r.slots) ? INTEGERS(r.slots, 0)[expert] : expert;
}
int expert_of_pair(routing r, uint pair) {
    return INTEGERS(r.ids, pair / r.used)[pair % r.used];
}
int matrix_of_pair(routing r, uint pair) {
    return present(r.ids) ? matrix_of_expert(r, expert_of_pair(r, pair)) : 0;
}

// `kind` is a sluice_activation.
float activate(uint kind, float gate, float up) {
    float argument = gate;
    if (kind == 1) {
        argument = 1.5957691216 * (gate + 0.044715 * gate * gate * gate);
    } else if (kind == 2) {
        gate = min(gate, 7);
        up = clamp(up, -7, 7) + 1;
        argument = 1.702 * gate;
    }
    return gate * sigmoid(argument) * up;
}
