/* Reaching a borrower's ledger. */
#pragma once

#include "fs/lending.h"

/* Maps the one that `thread` names in its terms, or returns NULL. */
struct ledger *ledger_map(pid_t thread, const struct loan_terms *terms);
void ledger_unmap(struct ledger *ledger);
/* Whether its owner has died, or let go of it. */
bool ledger_is_abandoned(const struct ledger *ledger);
