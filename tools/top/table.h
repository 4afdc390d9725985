/* The table of dmafs top. */
#pragma once

#include "tools/top/rates.h"

#include <stdio.h>

/*
 * Prints whole lines, no wider than `columns` and no more than `lines`. If the peers do not all fit
 * it sorts them, so that the sick and the busy ones do.
 */
void top_table_print(FILE *out, const char *title, struct peer_rates *peers, size_t count,
                     const struct lane_rates *lanes, size_t lane_count, size_t columns,
                     size_t lines);
