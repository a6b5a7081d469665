/* The worker's descriptors, some of which are kept free for the listeners of new sandboxes. */
#pragma once

/* Takes the result of socket() or accept(). Returns it, or a negative errno if it cannot be spared.
 */
int dns_descriptor_claim(int fd);
