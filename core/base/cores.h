/* Choosing the cores worth a thread each. */
#ifndef SLUICE_BASE_CORES_H
#define SLUICE_BASE_CORES_H

#include <hwloc.h>

/* The physical performance cores that have a processor in `allowed`; 0 if the topology shows none. */
int cores_worth_using(hwloc_topology_t topology, hwloc_const_cpuset_t allowed);

#endif
