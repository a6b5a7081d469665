/*
 * ldns, found at run time: with the OpenSSL that it links, it would double the start of every
 * command. A function that is missing from these lists still works, and links ldns again.
 */
#pragma once

#include <stdbool.h>

#include <ldns/ldns.h>

#include "base/error.h"

#define LIBLDNS_FUNCTIONS(X)                                                                       \
    X(dname_compare)                                                                               \
    X(dname_new_frm_data)                                                                          \
    X(pkt2wire)                                                                                    \
    X(pkt_ancount)                                                                                 \
    X(pkt_answer)                                                                                  \
    X(pkt_authority)                                                                               \
    X(pkt_edns)                                                                                    \
    X(pkt_edns_extended_rcode)                                                                     \
    X(pkt_edns_udp_size)                                                                           \
    X(pkt_edns_version)                                                                            \
    X(pkt_free)                                                                                    \
    X(pkt_get_rcode)                                                                               \
    X(pkt_push_rr)                                                                                 \
    X(pkt_query_new)                                                                               \
    X(pkt_question)                                                                                \
    X(rdf2native_int32)                                                                            \
    X(rdf_compare)                                                                                 \
    X(rdf_data)                                                                                    \
    X(rdf_deep_free)                                                                               \
    X(rdf_new_frm_data)                                                                            \
    X(rdf_set_size)                                                                                \
    X(rdf_size)                                                                                    \
    X(rr_clone)                                                                                    \
    X(rr_descript)                                                                                 \
    X(rr_descriptor_minimum)                                                                       \
    X(rr_free)                                                                                     \
    X(rr_get_class)                                                                                \
    X(rr_get_type)                                                                                 \
    X(rr_list_deep_free)                                                                           \
    X(rr_list_new)                                                                                 \
    X(rr_list_push_rr)                                                                             \
    X(rr_list_rr)                                                                                  \
    X(rr_list_rr_count)                                                                            \
    X(rr_new_frm_type)                                                                             \
    X(rr_owner)                                                                                    \
    X(rr_rd_count)                                                                                 \
    X(rr_rdf)                                                                                      \
    X(rr_set_owner)                                                                                \
    X(rr_set_rdf)                                                                                  \
    X(rr_ttl)                                                                                      \
    X(wire2dname)                                                                                  \
    X(wire2pkt)

struct libldns {
#define DECLARE(name) __typeof__(ldns_##name) *(name);
    LIBLDNS_FUNCTIONS(DECLARE)
#undef DECLARE
};

int libldns_load(struct error *error);

/* Loads it if need be, and ends the process if that fails. */
const struct libldns *libldns(void);

#define ldns_dname_compare (libldns()->dname_compare)
#define ldns_dname_new_frm_data (libldns()->dname_new_frm_data)
#define ldns_pkt2wire (libldns()->pkt2wire)
#define ldns_pkt_ancount (libldns()->pkt_ancount)
#define ldns_pkt_answer (libldns()->pkt_answer)
#define ldns_pkt_authority (libldns()->pkt_authority)
#define ldns_pkt_edns (libldns()->pkt_edns)
#define ldns_pkt_edns_extended_rcode (libldns()->pkt_edns_extended_rcode)
#define ldns_pkt_edns_udp_size (libldns()->pkt_edns_udp_size)
#define ldns_pkt_edns_version (libldns()->pkt_edns_version)
#define ldns_pkt_free (libldns()->pkt_free)
#define ldns_pkt_get_rcode (libldns()->pkt_get_rcode)
#define ldns_pkt_push_rr (libldns()->pkt_push_rr)
#define ldns_pkt_query_new (libldns()->pkt_query_new)
#define ldns_pkt_question (libldns()->pkt_question)
#define ldns_rdf2native_int32 (libldns()->rdf2native_int32)
#define ldns_rdf_compare (libldns()->rdf_compare)
#define ldns_rdf_data (libldns()->rdf_data)
#define ldns_rdf_deep_free (libldns()->rdf_deep_free)
#define ldns_rdf_new_frm_data (libldns()->rdf_new_frm_data)
#define ldns_rdf_set_size (libldns()->rdf_set_size)
#define ldns_rdf_size (libldns()->rdf_size)
#define ldns_rr_clone (libldns()->rr_clone)
#define ldns_rr_descript (libldns()->rr_descript)
#define ldns_rr_descriptor_minimum (libldns()->rr_descriptor_minimum)
#define ldns_rr_free (libldns()->rr_free)
#define ldns_rr_get_class (libldns()->rr_get_class)
#define ldns_rr_get_type (libldns()->rr_get_type)
#define ldns_rr_list_deep_free (libldns()->rr_list_deep_free)
#define ldns_rr_list_new (libldns()->rr_list_new)
#define ldns_rr_list_push_rr (libldns()->rr_list_push_rr)
#define ldns_rr_list_rr (libldns()->rr_list_rr)
#define ldns_rr_list_rr_count (libldns()->rr_list_rr_count)
#define ldns_rr_new_frm_type (libldns()->rr_new_frm_type)
#define ldns_rr_owner (libldns()->rr_owner)
#define ldns_rr_rd_count (libldns()->rr_rd_count)
#define ldns_rr_rdf (libldns()->rr_rdf)
#define ldns_rr_set_owner (libldns()->rr_set_owner)
#define ldns_rr_set_rdf (libldns()->rr_set_rdf)
#define ldns_rr_ttl (libldns()->rr_ttl)
#define ldns_wire2dname (libldns()->wire2dname)
#define ldns_wire2pkt (libldns()->wire2pkt)
