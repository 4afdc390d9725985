/* Who else uses a peer, and its members, for dmafs info. */
#include "fabric/library/client.h"

int library_list_clients(struct dmafs_peer *peer, uint64_t after, struct client_list *clients)
{
	struct answer answer;
	int status;

	shared_loop_enter(&peer->client->shared);
	peer_list_clients(peer->peer, after, answer_expect(&answer));
	status = answer_await(peer, &answer);
	*clients = answer.result.clients;
	return leave_with(peer, "list", "the clients", status, &answer);
}

int library_list_opens(struct dmafs_peer *peer, uint64_t client, uint64_t after,
                       struct open_list *opens)
{
	struct answer answer;
	int status;

	shared_loop_enter(&peer->client->shared);
	peer_list_opens(peer->peer, client, after, answer_expect(&answer));
	status = answer_await(peer, &answer);
	*opens = answer.result.opens;
	return leave_with(peer, "list", "the open files", status, &answer);
}

int library_list_members(struct dmafs_peer *peer, uint64_t after, struct member_list *members)
{
	struct answer answer;
	int status;

	shared_loop_enter(&peer->client->shared);
	peer_list_members(peer->peer, 0, after, answer_expect(&answer));
	status = answer_await(peer, &answer);
	*members = answer.result.members;
	return leave_with(peer, "list", "the members", status, &answer);
}
