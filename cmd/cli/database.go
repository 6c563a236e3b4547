package cli

import (
	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/hookonce/hookonce/worker"
	"github.com/hookonce/hookonce/worker/postgres"
)

type databaseSettings struct {
	DatabaseURL string `env:"HOOKONCE_DATABASE_URL" field:"URL" placeholder:"URL" help:"The PostgreSQL database that gets the records and facts: postgres://USER:PASSWORD@HOST/DATABASE, or ssm:/path."`
}

// database returns nil if the setting is empty. The caller closes any other result.
func (s databaseSettings) database(cfg aws.Config) (*postgres.DB, error) {
	if s.DatabaseURL == "" {
		return nil, nil
	}
	return postgres.Open(cfg, postgres.Config{URL: s.DatabaseURL})
}

// mirror registers the database with a worker, if the setting names one.
func (s databaseSettings) mirror(m *worker.Mux) {
	if s.DatabaseURL != "" {
		postgres.Register(postgres.Config{URL: s.DatabaseURL})(m)
	}
}
