#include "fs/internal.h"

#include "fs/ledger.h"

#define TICK (100 * MILLISECOND)
#define BORROWERS_MAX 4096

/* A process, by its ledger. */
struct borrower {
	struct ledger *ledger;
	uint64_t id;
	uint64_t writes; /* of the ledger, when we last looked */
	bool may_write;
	struct guest *guests;
	struct loan *by_entry;
	UT_hash_handle hh;
};

/* A borrower at one peer. */
struct guest {
	struct borrower *borrower;
	struct peer *peer; /* held */
	uint64_t pass;
	struct guest *prev, *next;
};

struct loan {
	struct ledger_entry *entry;
	struct guest *guest;
	struct inode *inode;
	const struct descriptor *file;
	struct loan *prev, *next; /* of the inode */
	UT_hash_handle hh;
};

static void settle(const struct loan *loan)
{
	struct peer_status *counters = &loan->guest->peer->status;
	uint64_t grant = atomic_exchange(&loan->entry->modified, 0);
	uint64_t read = atomic_exchange(&loan->entry->read_bytes, 0);
	uint64_t written = atomic_exchange(&loan->entry->written_bytes, 0);

	if (grant && loan->file->writable)
		handle_note_modified(loan->file->handle, MIN(grant, OFFSET_MAX));
	counters->reads += atomic_exchange(&loan->entry->reads, 0);
	counters->writes += atomic_exchange(&loan->entry->writes, 0);
	counters->read_bytes += read;
	counters->direct_read_bytes += read;
	counters->written_bytes += written;
	counters->direct_written_bytes += written;
}

/* Returns whether a write was under way. The borrower starts none after this. */
static bool end_loan(struct loan *loan)
{
	struct borrower *borrower = loan->guest->borrower;
	bool writing;

	atomic_store(&loan->entry->state, LOAN_ENDING);
	writing = loan->entry->writing && loan->file->writable;
	if (writing) {
		handle_note_modified(loan->file->handle, 0);
		loan->inode->loans.in_doubt = true;
	}
	settle(loan);
	atomic_store(&loan->entry->state, LOAN_NONE);
	DL_DELETE(loan->inode->loans.loans, loan);
	HASH_DEL(borrower->by_entry, loan);
	free(loan);
	return writing;
}

static void end_guest(struct guest *guest)
{
	struct loan *loan, *next;

	HASH_ITER(hh, guest->borrower->by_entry, loan, next)
		if (loan->guest == guest)
			end_loan(loan);
	DL_DELETE(guest->borrower->guests, guest);
	peer_put(guest->peer);
	free(guest);
}

/* A write that is under way has either landed when the peer hears of this, or is made again. */
static void recall(struct loan *loan)
{
	struct guest *guest = loan->guest;

	if (!end_loan(loan))
		return;
	peer_dismiss(guest->peer, guest->pass, NULL);
	end_guest(guest);
}

/* What a killed process had posted may still be on its way, and must not outlast its locks. */
static void end_borrower(struct fs *fs, struct borrower *borrower)
{
	struct guest *guest, *next;

	DL_FOREACH_SAFE(borrower->guests, guest, next) {
		peer_dismiss(guest->peer, guest->pass, NULL);
		end_guest(guest);
	}
	ledger_unmap(borrower->ledger);
	HASH_DEL(fs->loans.borrowers, borrower);
	free(borrower);
}

static void look_at(struct fs *fs, struct borrower *borrower, bool closely)
{
	uint64_t writes = borrower->ledger->writes;
	struct loan *loan, *next;

	if (ledger_is_abandoned(borrower->ledger)) {
		end_borrower(fs, borrower);
		return;
	}
	if (writes == borrower->writes && !closely)
		return;
	borrower->writes = writes;
	HASH_ITER(hh, borrower->by_entry, loan, next) {
		if (loan->entry->state == LOAN_OUT)
			settle(loan);
		else
			end_loan(loan);
	}
}

void loans_look(struct fs *fs)
{
	struct borrower *borrower, *next;

	HASH_ITER(hh, fs->loans.borrowers, borrower, next)
		if (borrower->may_write)
			look_at(fs, borrower, false);
}

void loans_settle(struct fs *fs)
{
	struct borrower *borrower, *next;

	HASH_ITER(hh, fs->loans.borrowers, borrower, next)
		look_at(fs, borrower, true);
}

static void on_tick(void *context)
{
	struct fs *fs = context;

	loans_settle(fs);
	if (fs->loans.borrowers)
		timer_start(&fs->loans.tick, TICK);
}

/* Those of the peer, and with that pass unless it is 0. */
static void end_guests(struct fs *fs, const struct peer *peer, uint64_t pass)
{
	for (struct borrower *borrower = fs->loans.borrowers; borrower;
	     borrower = borrower->hh.next) {
		struct guest *guest;

		DL_SEARCH_SCALAR(borrower->guests, guest, peer, peer);
		if (guest && (!pass || guest->pass == pass))
			end_guest(guest);
	}
}

void loans_end_guests(struct fs *fs, const struct peer *peer)
{
	end_guests(fs, peer, 0);
}

void loans_dismiss(fuse_req_t request, struct peer *peer, uint64_t pass)
{
	struct waiter *waiter;

	if (!pass || pass > OFFSET_MAX) {
		fuse_reply_err(request, EINVAL);
		return;
	}
	end_guests(fs_of(request), peer, pass);
	waiter = pending_start(request, (struct pending){ .reply = reply_ioctl_done });
	if (waiter)
		peer_dismiss(peer, pass, waiter);
}

static struct borrower *get_borrower(struct fs *fs, pid_t thread, const struct loan_terms *terms)
{
	struct borrower *borrower;

	HASH_FIND(hh, fs->loans.borrowers, &terms->ledger_id, sizeof(uint64_t), borrower);
	if (borrower || HASH_COUNT(fs->loans.borrowers) == BORROWERS_MAX)
		return borrower;
	borrower = malloc(sizeof(*borrower));
	if (!borrower)
		return NULL;
	*borrower = (struct borrower){ ledger_map(thread, terms), .id = terms->ledger_id };
	if (borrower->ledger &&
	    hash_add(hh, fs->loans.borrowers, &borrower->id, sizeof(uint64_t), borrower)) {
		timer_ensure(&fs->loans.tick, TICK);
		return borrower;
	}
	if (borrower->ledger)
		ledger_unmap(borrower->ledger);
	free(borrower);
	return NULL;
}

static struct guest *get_guest(struct borrower *borrower, struct peer *peer)
{
	struct guest *guest;

	DL_SEARCH_SCALAR(borrower->guests, guest, peer, peer);
	if (guest || !(guest = malloc(sizeof(*guest))))
		return guest;
	*guest = (struct guest){ borrower, peer, .pass = peer_invite(peer) };
	if (!guest->pass) {
		free(guest);
		return NULL;
	}
	peer_get(peer);
	DL_APPEND(borrower->guests, guest);
	return guest;
}

static bool add_loan(struct guest *guest, uint32_t entry, struct inode *inode,
                     const struct descriptor *file)
{
	struct borrower *borrower = guest->borrower;
	struct ledger_entry *place = &borrower->ledger->entries[entry];
	struct loan *loan;

	HASH_FIND_PTR(borrower->by_entry, &place, loan);
	if (loan || !(loan = malloc(sizeof(*loan))))
		return false;
	*loan = (struct loan){ place, guest, inode, .file = file };
	if (!hash_add(hh, borrower->by_entry, &loan->entry, sizeof(void *), loan)) {
		free(loan);
		return false;
	}
	DL_APPEND(inode->loans.loans, loan);
	borrower->may_write |= file->writable;
	return true;
}

/* The kernel keeps its pages in step only with the reads and writes that it sees. */
static bool is_paged(const struct inode_loans *loans)
{
	return loans->writers && (loans->cached || loans->paged);
}

static enum refusal check(const struct fs *fs, const struct inode *inode,
                          const struct descriptor *file, struct loan_terms *terms)
{
	if (handle_check(file->handle) ||
	    !peer_give_directions(inode->key.peer, &terms->directions))
		return REFUSED_NO_GUESTS;
	if (is_paged(&inode->loans))
		return REFUSED_PAGED;
	if (file->mode.gains && !terms->even_if_cached)
		return REFUSED_CACHED;
	if (watch_exists(fs, file->handle) || (file->writable && set_id_bits(inode->seen.mode)))
		return REFUSED_WATCHED;
	return LENT;
}

void loans_lend(fuse_req_t request, struct inode *inode, struct descriptor *file,
                const struct loan_terms *asked)
{
	struct fs *fs = fs_of(request);
	struct borrower *borrower = NULL;
	struct guest *guest = NULL;
	struct loan_terms terms;
	enum refusal refusal;

	/* Its padding goes to another process. */
	memset(&terms, 0, sizeof(terms));
	terms.even_if_cached = *(const char *)&asked->even_if_cached;
	refusal = check(fs, inode, file, &terms);
	if (!refusal && asked->entry < LEDGER_ENTRIES)
		borrower = get_borrower(fs, fuse_req_ctx(request)->pid, asked);
	if (borrower)
		guest = get_guest(borrower, inode->key.peer);
	if (!guest || !add_loan(guest, asked->entry, inode, file)) {
		fuse_reply_ioctl(request, (int)(refusal ?: REFUSED_LEDGER), NULL, 0);
		return;
	}
	terms.writable = file->writable;
	terms.reads_ahead = fs->settings.cache == CACHE_AUTO && !inode->loans.writers;
	terms.node = inode->key.node;
	terms.pass = guest->pass;
	fuse_reply_ioctl(request, LENT, &terms, sizeof(terms));
}

void loans_recall(struct inode *inode)
{
	while (inode->loans.loans)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		recall(inode->loans.loans);
}

void loans_note_open(struct inode *inode, const struct descriptor *file)
{
	inode->loans.cached += file->mode.cached;
	inode->loans.writers += file->writable;
	if (is_paged(&inode->loans))
		loans_recall(inode);
}

void loans_note_close(struct inode *inode, const struct descriptor *file)
{
	struct loan *loan;

	for (;;) {
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): freeing takes it off the list */
		DL_SEARCH_SCALAR(inode->loans.loans, loan, file, file);
		if (!loan)
			break;
		recall(loan);
	}
	inode->loans.cached -= file->mode.cached;
	inode->loans.writers -= file->writable;
	if (!inode->opens)
		inode->loans.paged = false;
}

void loans_note_paging(struct inode *inode)
{
	inode->loans.paged = true;
	if (is_paged(&inode->loans))
		loans_recall(inode);
}

void loans_init(struct fs *fs)
{
	timer_init(&fs->loans.tick, fs->loop, on_tick, fs);
}

void loans_free(struct fs *fs)
{
	struct borrower *borrower = fs->loans.borrowers, *next_borrower;

	timer_stop(&fs->loans.tick);
	HASH_CLEAR(hh, fs->loans.borrowers);
	for (; borrower; borrower = next_borrower) {
		struct guest *guest, *next_guest;
		struct loan *loan, *next;

		next_borrower = borrower->hh.next;
		loan = borrower->by_entry;
		HASH_CLEAR(hh, borrower->by_entry);
		for (; loan; loan = next) {
			next = loan->hh.next;
			loan->entry->state = LOAN_NONE;
			free(loan);
		}
		DL_FOREACH_SAFE(borrower->guests, guest, next_guest)
			free(guest);
		ledger_unmap(borrower->ledger);
		free(borrower);
	}
}
