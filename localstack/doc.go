// Package localstack tests the built binary on the resources that the Terraform module makes.
//
// LocalStack serves SQS and SNS, and moto the rest of the stack. Run it with `make test-integration`.
package localstack
