package console

import "github.com/klamm-mq/klamm/client/internal/console/manage"

type transactionsPage struct {
	Transactions list[manage.Transaction] `json:"transactions"`
	Failure      string                   `json:"failure,omitempty"` // why some may be missing
}

func showTransactions(r *request) (any, error) {
	open, err := r.manager.Transactions(r.ctx)
	if err != nil && len(open) == 0 {
		return nil, err
	}
	searched := table[manage.Transaction]{text: func(t manage.Transaction) string { return t.ID }}
	p := transactionsPage{Transactions: searched.page(r.form, open)}
	if err != nil {
		p.Failure = explain(err)
	}
	return p, nil
}
