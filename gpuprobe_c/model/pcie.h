/* What a PCIe link can carry. */
#pragma once

/* The peak in one direction, for a link of `width` lanes. 0 for an unknown generation. */
double gp_pcie_bytes_per_second(int generation, int width);
