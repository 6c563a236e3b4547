// Package stripemock has stripe-mock, which knows Stripe's OpenAPI description, judge each kind of request that hookonce makes.
//
// hookonce asks for two API versions. The module is pinned to the release of stripe-mock that describes
// stripeapi.RecentVersion, and the tests download the description of stripeapi.Version from an earlier release.
package stripemock
