#include "fabric/base/sequel.h"

void sequel_expect(struct sequel *sequel)
{
	pthread_mutex_lock(&sequel->mutex);
	sequel->transfers++;
	pthread_mutex_unlock(&sequel->mutex);
}

bool sequel_set(struct sequel *sequel, struct errand *errand)
{
	bool in_time;

	pthread_mutex_lock(&sequel->mutex);
	in_time = sequel->transfers && !sequel->barred;
	sequel->errand = in_time ? errand : NULL;
	pthread_mutex_unlock(&sequel->mutex);
	return in_time;
}

bool sequel_take_back(struct sequel *sequel)
{
	bool taken;

	pthread_mutex_lock(&sequel->mutex);
	if (sequel->transfers)
		sequel->errand = NULL;
	taken = sequel->errand;
	pthread_mutex_unlock(&sequel->mutex);
	return !taken;
}

/* Once `end` is in the inbox, only the mutex keeps the control loop from freeing the sequel. */
void sequel_pass(struct sequel *sequel, struct inbox *home, struct errand *end)
{
	struct errand *errand;
	bool due;

	pthread_mutex_lock(&sequel->mutex);
	inbox_leave(home, end);
	errand = sequel->errand;
	due = !--sequel->transfers;
	pthread_mutex_unlock(&sequel->mutex);
	if (!errand)
		inbox_wake(home);
	else if (due)
		errand->run(errand);
}
